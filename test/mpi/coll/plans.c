/* Carries out coll/efa's plans on paper, for more nodes than a test can start. Needs no MPI. */
#include "ompi/mca/coll/efa/coll_efa_plan.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    NODES_MAX = 1100,
    UNITS_MAX = 2 * NODES_MAX
};

typedef ompi_coll_efa_span span;

/* The nodes whose data a unit stands for, folded in order. Split plans fold in that order too. */
typedef struct unit {
    short first;
    short end;
} unit;

static ompi_coll_efa_plan plan;
static size_t units;
static unit held[NODES_MAX][UNITS_MAX];
static unit before[NODES_MAX][UNITS_MAX];
static span sent[NODES_MAX][NODES_MAX];
static unit operands[NODES_MAX][UNITS_MAX];
static size_t unreceived;

static void require(bool condition, const char *fault)
{
    if (!condition) {
        printf("%s: goal %d, %d nodes, root %d, radix %d, %d levels, splits %d, %zu units\n", fault,
               plan.goal, plan.nodes, plan.root, plan.radix, plan.levels, plan.splits, units);
        exit(EXIT_FAILURE);
    }
}

static void send_units(void *context, ompi_coll_efa_transfer transfer)
{
    const ompi_coll_efa_round *round = context;
    require(sent[round->node][transfer.peer].count == 0, "two sends to one node");
    sent[round->node][transfer.peer] = transfer.units;
    unreceived++;
}

static void receive_units(void *context, ompi_coll_efa_transfer transfer)
{
    const ompi_coll_efa_round *round = context;
    span *offered = &sent[transfer.peer][round->node];
    require(memcmp(offered, &transfer.units, sizeof(span)) == 0, "a receive without its send");
    unit *to = round->folded.count ? operands[transfer.part] : held[round->node];
    memcpy(to + offered->first, before[transfer.peer] + offered->first,
           offered->count * sizeof(unit));
    offered->count = 0;
    unreceived--;
}

static void receive_and_fold(ompi_coll_efa_round *round)
{
    span folded = round->folded;
    for (size_t part = 0; part < round->parts; part++) {
        memset(operands[part] + folded.first, 0, folded.count * sizeof(unit));
    }
    memcpy(operands[round->own_part] + folded.first, held[round->node] + folded.first,
           folded.count * sizeof(unit));
    ompi_coll_efa_visit_receives(round, receive_units, round);
    for (size_t i = folded.first; i < folded.first + folded.count; i++) {
        unit total = {(short)round->run.first, (short)round->run.first};
        for (size_t part = 0; part < round->parts; part++) {
            require(operands[part][i].first == total.end && operands[part][i].end > total.end,
                    "a wrong operand");
            total.end = operands[part][i].end;
        }
        held[round->node][i] = total;
    }
}

static void run_round(int number)
{
    for (int node = 0; node < plan.nodes; node++) {
        ompi_coll_efa_round round = ompi_coll_efa_round_of(&plan, units, node, number);
        memcpy(before[node], held[node], units * sizeof(unit));
        ompi_coll_efa_visit_sends(&round, send_units, &round);
    }
    for (int node = 0; node < plan.nodes; node++) {
        ompi_coll_efa_round round = ompi_coll_efa_round_of(&plan, units, node, number);
        receive_and_fold(&round);
    }
    require(unreceived == 0, "a send without its receive");
}

static unit expected_at(size_t index)
{
    int source = plan.root;
    if (plan.goal == OMPI_COLL_EFA_COPY_FROM_ALL) {
        source = (int)(index / 3 * 2 + (index % 3 > 0));
    } else if (plan.goal != OMPI_COLL_EFA_COPY_FROM_ROOT) {
        return (unit){0, (short)plan.nodes};
    }
    return (unit){(short)source, (short)(source + 1)};
}

static void check_plan(size_t count)
{
    units = plan.goal == OMPI_COLL_EFA_COPY_FROM_ALL ? (size_t)plan.starts[plan.nodes] : count;
    for (int node = 0; node < plan.nodes; node++) {
        for (size_t i = 0; i < units; i++) {
            held[node][i] = (unit){(short)node, (short)(node + 1)};
        }
    }
    for (int number = 0; number < ompi_coll_efa_rounds(&plan); number++) {
        run_round(number);
    }
    for (int node = 0; node < plan.nodes; node++) {
        for (size_t i = 0;
             i < units && (plan.goal != OMPI_COLL_EFA_FOLD_TO_ROOT || node == plan.root); i++) {
            unit expected = expected_at(i);
            require(memcmp(&held[node][i], &expected, sizeof expected) == 0, "a wrong result");
        }
    }
}

static int levels_for(int nodes, int radix)
{
    int levels = 1;
    for (int reached = radix; reached < nodes; reached *= radix) {
        levels++;
    }
    return levels;
}

/* In a gather the nodes have one unit and two in turn. */
static unsigned check_shape(int nodes, int radix)
{
    static int starts[NODES_MAX + 1];
    unsigned count = 0;
    for (int node = 0; node <= nodes; node++) {
        starts[node] = node + node / 2;
    }
    for (int goal = 0; goal <= OMPI_COLL_EFA_COPY_FROM_ALL; goal++) {
        for (int splits = 0; splits <= (goal != OMPI_COLL_EFA_COPY_FROM_ALL); splits++, count++) {
            plan = (ompi_coll_efa_plan){goal,   nodes, (nodes * 5 + radix) / 7 % nodes, starts,
                                        splits, radix, levels_for(nodes, radix)};
            check_plan(splits ? (size_t)nodes + 7 : 2);
            check_plan(3);
        }
    }
    return count;
}

static void check_choice(int nodes, size_t bytes, int trips)
{
    plan = (ompi_coll_efa_plan){.goal = OMPI_COLL_EFA_FOLD_TO_ALL, .nodes = nodes};
    ompi_coll_efa_choose(&plan, bytes, true);
    require(levels_for(nodes, plan.radix) <= plan.levels, "too few levels");
    require(trips == 0 || ompi_coll_efa_rounds(&plan) == trips, "other trips than expected");
}

int main(void)
{
    static const int radices[] = {2, 3, 4, 7, 11, 70};
    unsigned count = check_shape(100, 10) + check_shape(1000, 32) + check_shape(1099, 11);
    for (int nodes = 2; nodes <= 70; nodes++) {
        for (size_t i = 0; i < EFAC_COUNT_OF(radices); i++) {
            count += check_shape(nodes, radices[i]);
        }
    }
    for (int nodes = 2; nodes <= 1024; nodes++) {
        check_choice(nodes, 8, nodes <= 32 ? 1 : nodes >= 64 ? 2 : 0);
        check_choice(nodes, 512 * EFAC_KIB, 0);
    }
    printf("%u plans passed\n", count);
    return 0;
}
