/* SPDX-License-Identifier: BSD-3-Clause */
#include "ompi/mca/coll/efa/coll_efa_plan.h"

#include <stdint.h>

typedef ompi_coll_efa_span span;

/*
 * Costs, as the bytes that the wire would carry meanwhile. They are those published for 100 Gb/s
 * EFA: 0.45 us for a work request, 16 us for a trip. All ranks must use the same, so none is
 * measured.
 */
#define REQUEST_COST ((size_t)4700)
#define TRIP_COST (36 * REQUEST_COST)

/* ---- Choosing ---- */

static bool reaches(int radix, int levels, int nodes)
{
    int64_t reached = 1;
    for (int level = 0; level < levels && reached < nodes; level++) {
        reached *= radix;
    }
    return reached >= nodes;
}

static int least_radix(int nodes, int levels)
{
    int radix = levels == 1 ? nodes : 2;
    while (!reaches(radix, levels, nodes)) {
        radix++;
    }
    return radix;
}

static bool folds(const ompi_coll_efa_plan *plan)
{
    return plan->goal == OMPI_COLL_EFA_FOLD_TO_ALL || plan->goal == OMPI_COLL_EFA_FOLD_TO_ROOT;
}

static size_t cost_of(const ompi_coll_efa_plan *plan, size_t bytes)
{
    size_t radix = (size_t)plan->radix;
    if (folds(plan) && !plan->splits && radix > 2 && radix * bytes > OMPI_COLL_EFA_INCOMING_MAX) {
        return SIZE_MAX;
    }
    size_t cost = 0;
    for (int level = 0; level < plan->levels; level++) {
        bytes /= plan->splits || plan->goal == OMPI_COLL_EFA_COPY_FROM_ALL ? radix : 1;
        cost += TRIP_COST + (radix - 1) * efac_max(bytes, REQUEST_COST);
    }
    return plan->splits ? 2 * cost : cost;
}

void ompi_coll_efa_choose(ompi_coll_efa_plan *plan, size_t bytes, bool may_split)
{
    ompi_coll_efa_plan tried = *plan;
    size_t least = SIZE_MAX;
    tried.radix = 0;
    for (tried.levels = 1; tried.radix != 2 && (size_t)tried.levels * TRIP_COST < least;
         tried.levels++) {
        tried.radix = least_radix(plan->nodes, tried.levels);
        for (int splits = 0; splits <= may_split; splits++) {
            tried.splits = splits;
            size_t cost = cost_of(&tried, bytes);
            if (cost < least) {
                least = cost;
                *plan = tried;
            }
        }
    }
}

/* ---- Runs and parts ---- */

static bool holds(span run, size_t index)
{
    return index - run.first < run.count;
}

static span overlap(span a, span b)
{
    size_t first = efac_max(a.first, b.first);
    size_t end = efac_min(a.first + a.count, b.first + b.count);
    return (span){first, end > first ? end - first : 0};
}

/* The inverse of ompi_coll_efa_part_of. */
static size_t part_holding(span whole, size_t parts, size_t index)
{
    return ((index - whole.first + 1) * parts - 1) / whole.count;
}

static span nodes_of(const ompi_coll_efa_round *round, size_t part)
{
    return ompi_coll_efa_part_of(round->run, round->parts, part);
}

static bool has_root(const ompi_coll_efa_round *round, span nodes)
{
    return holds(nodes, (size_t)round->plan->root);
}

/* The node that acts for these in a tree. */
static size_t delegate_of(const ompi_coll_efa_round *round, span nodes)
{
    return has_root(round, nodes) ? (size_t)round->plan->root : nodes.first;
}

/* The units that fall to a node when these nodes share them all. */
static span share_of(const ompi_coll_efa_round *round, span nodes, size_t node)
{
    return ompi_coll_efa_part_of((span){0, round->units}, nodes.count, node - nodes.first);
}

static span folded_in(const ompi_coll_efa_round *round)
{
    const ompi_coll_efa_plan *plan = round->plan;
    if (!folds(plan) || !round->ascends || round->parts == 1) {
        return (span){0};
    }
    if (plan->splits) {
        return share_of(round, round->run, round->node);
    }
    bool is_target =
        plan->goal == OMPI_COLL_EFA_FOLD_TO_ALL || round->node == delegate_of(round, round->run);
    return (span){0, is_target ? round->units : 0};
}

ompi_coll_efa_round ompi_coll_efa_round_of(const ompi_coll_efa_plan *plan, size_t units, int node,
                                           int number)
{
    ompi_coll_efa_round round = {plan, units, (size_t)node, .run = {0, (size_t)plan->nodes}};
    round.ascends =
        plan->splits ? number < plan->levels : plan->goal != OMPI_COLL_EFA_COPY_FROM_ROOT;
    int depth = round.ascends ? plan->levels - 1 - number : number % plan->levels;
    for (int level = 0; level <= depth; level++) {
        round.run = level > 0 ? nodes_of(&round, round.own_part) : round.run;
        round.parts = efac_min((size_t)plan->radix, round.run.count);
        round.own_part = part_holding(round.run, round.parts, round.node);
    }
    round.folded = folded_in(&round);
    return round;
}

/* ---- Transfers ---- */

typedef struct visit {
    const ompi_coll_efa_round *round;
    bool sends;
    ompi_coll_efa_visitor *visitor;
    void *context;
} visit;

static void report(const visit *each, size_t peer, size_t part, span units)
{
    if (units.count > 0) {
        each->visitor(each->context, (ompi_coll_efa_transfer){peer, part, units});
    }
}

/* The units that every node of a part has, when nodes do not split them. */
static span units_held_by(const ompi_coll_efa_round *round, span nodes)
{
    const int *starts = round->plan->starts;
    if (round->plan->goal != OMPI_COLL_EFA_COPY_FROM_ALL) {
        return (span){0, round->units};
    }
    return (span){(size_t)starts[nodes.first],
                  (size_t)(starts[nodes.first + nodes.count] - starts[nodes.first])};
}

/*
 * Each node hears from its counterpart in every other part. A part may be one node longer than
 * another; that node then hears from the one whose place is the number of its own part.
 */
static void visit_counterparts(const visit *each, size_t part)
{
    const ompi_coll_efa_round *round = each->round;
    span ours = nodes_of(round, round->own_part);
    span theirs = nodes_of(round, part);
    size_t place = round->node - ours.first;
    if (!each->sends) {
        size_t source = place < theirs.count ? place : round->own_part % theirs.count;
        report(each, theirs.first + source, part, units_held_by(round, theirs));
        return;
    }
    if (place < theirs.count) {
        report(each, theirs.first + place, part, units_held_by(round, ours));
    }
    if (theirs.count > ours.count && place == part % ours.count) {
        report(each, theirs.first + ours.count, part, units_held_by(round, ours));
    }
}

/* The run's delegate receives from those of the other parts on the way up, and sends on the way
 * down. */
static void visit_delegate(const visit *each, size_t part)
{
    const ompi_coll_efa_round *round = each->round;
    size_t own = delegate_of(round, nodes_of(round, round->own_part));
    size_t peer = delegate_of(round, nodes_of(round, part));
    size_t parent = each->sends == round->ascends ? peer : own;
    if (round->node == own && parent == delegate_of(round, round->run)) {
        report(each, peer, part, (span){0, round->units});
    }
}

/* Do units move between the shares within this part and those within the run? */
static bool part_takes_part(const ompi_coll_efa_round *round, span part)
{
    switch (round->plan->goal) {
    case OMPI_COLL_EFA_FOLD_TO_ROOT:
        return round->ascends || has_root(round, part);
    case OMPI_COLL_EFA_COPY_FROM_ROOT:
        return round->ascends == has_root(round, part);
    default:
        return true;
    }
}

/* Reports those of `peers` whose share, when `nodes` share all units, overlaps `own`. */
static void visit_overlaps(const visit *each, size_t part, span own, span nodes, span peers)
{
    const ompi_coll_efa_round *round = each->round;
    if (own.count == 0) {
        return;
    }
    span all = {0, round->units};
    size_t first = part_holding(all, nodes.count, own.first);
    size_t last = part_holding(all, nodes.count, own.first + own.count - 1);
    peers = overlap(peers, (span){nodes.first + first, last - first + 1});
    for (size_t peer = peers.first; peer < peers.first + peers.count; peer++) {
        if (peer != round->node) {
            report(each, peer, part, overlap(own, share_of(round, nodes, peer)));
        }
    }
}

/* On the way up, units move from their owner within a part to their owner within the run. */
static void visit_shares(const visit *each, size_t part)
{
    const ompi_coll_efa_round *round = each->round;
    span ours = nodes_of(round, round->own_part);
    span theirs = nodes_of(round, part);
    if (each->sends == round->ascends) {
        if (part_takes_part(round, ours)) {
            visit_overlaps(each, part, share_of(round, ours, round->node), round->run, theirs);
        }
    } else if (part_takes_part(round, theirs)) {
        visit_overlaps(each, part, share_of(round, round->run, round->node), theirs, theirs);
    }
}

/* Starts with the next part, so that the nodes do not all send to the same one first. */
static void visit_parts(const visit *each)
{
    const ompi_coll_efa_round *round = each->round;
    ompi_coll_efa_goal goal = round->plan->goal;
    bool is_rooted = goal == OMPI_COLL_EFA_FOLD_TO_ROOT || goal == OMPI_COLL_EFA_COPY_FROM_ROOT;
    for (size_t offset = 1; offset <= round->parts; offset++) {
        size_t part = (round->own_part + offset) % round->parts;
        if (round->plan->splits) {
            visit_shares(each, part);
        } else if (part != round->own_part) {
            (is_rooted ? visit_delegate : visit_counterparts)(each, part);
        }
    }
}

void ompi_coll_efa_visit_receives(const ompi_coll_efa_round *round, ompi_coll_efa_visitor *visitor,
                                  void *context)
{
    visit_parts(&(visit){round, false, visitor, context});
}

void ompi_coll_efa_visit_sends(const ompi_coll_efa_round *round, ompi_coll_efa_visitor *visitor,
                               void *context)
{
    visit_parts(&(visit){round, true, visitor, context});
}
