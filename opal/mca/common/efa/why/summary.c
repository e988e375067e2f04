/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/summary.h"

#include "opal/mca/common/efa/common_efa_text.h"

#include <inttypes.h>

#define PREFIX "ompi-efa summary: "
#define NICS_SHOWN 4
/* Every buffer misses once, so misses count only beyond this many for each rank. */
#define HARMLESS_MISSES 16

typedef struct job_totals {
    const why_totals *const *ranks;
    uint32_t size;
    uint32_t answered;
} job_totals;

typedef struct counter_sum {
    uint64_t total;
    uint32_t worst_rank;
} counter_sum;

static counter_sum sum_at(const job_totals *job, size_t offset)
{
    counter_sum sum = {0};
    uint64_t most = 0;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        uint64_t value =
            job->ranks[rank] ? *(const uint64_t *)((const char *)job->ranks[rank] + offset) : 0;
        sum.total += value;
        sum.worst_rank = value > most ? rank : sum.worst_rank;
        most = efac_max(most, value);
    }
    return sum;
}

#define AT(counter) offsetof(why_totals, counters.counter)
#define TOTAL(job, counter) sum_at(job, AT(counter)).total

static void put_bytes(FILE *out, uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    unsigned unit = 0;
    uint64_t tenths = 0;
    for (; bytes >= 1000; bytes /= 1000, unit++) {
        tenths = bytes % 1000 / 100;
    }
    fprintf(out, "%" PRIu64, bytes); /* not %f, whose point is the program's locale's */
    if (unit > 0) {
        fprintf(out, ".%" PRIu64, tenths);
    }
    fprintf(out, " %s", units[unit]);
}

/* ---- NICs ---- */

typedef struct nic {
    const char *host;
    why_nic_totals totals;
} nic;

static int by_name(const void *left, const void *right)
{
    const nic *a = left, *b = right;
    int order = strverscmp(a->host, b->host);
    return order ? order : strverscmp(a->totals.device, b->totals.device);
}

static int busiest_first(const void *left, const void *right)
{
    const nic *a = left, *b = right;
    return a->totals.bytes == b->totals.bytes  ? by_name(a, b)
           : a->totals.bytes < b->totals.bytes ? 1
                                               : -1;
}

/* Each rank has read the retransmissions of the whole NIC, so those are not added up. */
static size_t merge_equal_nics(nic *nics, size_t count)
{
    qsort(nics, count, sizeof *nics, by_name);
    size_t kept = 0;
    for (const nic *each = nics; each < nics + count; each++) {
        if (kept == 0 || by_name(&nics[kept - 1], each) != 0) {
            nics[kept++] = *each;
            continue;
        }
        why_nic_totals *sum = &nics[kept - 1].totals;
        sum->bytes += each->totals.bytes;
        sum->retransmissions = efac_max(sum->retransmissions, each->totals.retransmissions);
        sum->is_lost |= each->totals.is_lost;
    }
    return kept;
}

static size_t list_nics(const job_totals *job, nic *nics)
{
    size_t count = 0;
    for (uint32_t rank = 0; rank < job->size; rank++) {
        const why_totals *each = job->ranks[rank];
        for (unsigned rail = 0; each && rail < EFAC_RAILS_MAX && each->nics[rail].device[0];
             rail++) {
            nics[count++] = (nic){each->host, each->nics[rail]};
        }
    }
    count = merge_equal_nics(nics, count);
    qsort(nics, count, sizeof *nics, busiest_first);
    return count;
}

static void put_nic(FILE *out, const nic *shown)
{
    opal_common_efa_put_text(out, shown->totals.device);
    fputs(" on ", out);
    opal_common_efa_put_text(out, shown->host);
}

/* Of many, shows the busiest few and the idlest. */
static void put_nic_traffic(FILE *out, const job_totals *job, const nic *nics, size_t count)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < count; i++) {
        bytes += nics[i].totals.bytes;
    }
    if (bytes == 0) {
        fputs(PREFIX "No NIC carried anything.\n", out);
        return;
    }
    fprintf(out, PREFIX "%zu %s carried %" PRIu64 " messages, and ", count,
            count == 1 ? "NIC" : "NICs", TOTAL(job, srd_sends));
    put_bytes(out, bytes);
    fputs(" in all: ", out);
    for (size_t i = 0; i < count; i++) {
        if (i + 1 < NICS_SHOWN || i + 1 == count) {
            fputs(i == 0 ? "" : i < NICS_SHOWN ? ", " : ", and down to ", out);
            put_bytes(out, nics[i].totals.bytes);
            fputs(" by ", out);
            put_nic(out, &nics[i]);
        }
    }
    fputs(".\n", out);
}

/* ---- Costs. Each function returns whether it found any ---- */

static bool put_nic_costs(FILE *out, const nic *nics, size_t count)
{
    const nic *worst = nics, *lost = NULL;
    uint64_t retransmissions = 0;
    size_t lost_count = 0;
    for (const nic *each = nics; each < nics + count; each++) {
        retransmissions += each->totals.retransmissions;
        worst = each->totals.retransmissions > worst->totals.retransmissions ? each : worst;
        lost = each->totals.is_lost ? each : lost;
        lost_count += each->totals.is_lost;
    }
    if (lost) {
        fprintf(out, PREFIX "Rails lost: %zu, such as ", lost_count);
        put_nic(out, lost);
        fputs(". Fix: replace that instance.\n", out);
    }
    if (retransmissions > 0) {
        fprintf(out,
                PREFIX "Packets that the NICs retransmitted, for any job: %" PRIu64 ", most by ",
                retransmissions);
        put_nic(out, worst);
        fputs(". Fix: use a cluster placement group, and replace an instance that stands out.\n",
              out);
    }
    return lost || retransmissions > 0;
}

static const struct cost {
    size_t offset;
    const char *what;
    const char *remedy;
} costs[] = {
    {AT(mr_cache_misses), "Buffers registered afresh, more often than found registered",
     "reuse buffers instead of freeing them, and run 'ompi-efa doctor' to check the cache"},
    {AT(mr_cache_bypasses), "Buffers that the registration cache had no room for",
     "raise ulimit -l, run fewer ranks per NIC, or use fewer buffers"},
    {AT(rdma_fallbacks), "Transfers sent in packets because a registration or an RDMA was refused",
     "raise ulimit -l"},
    {AT(rnr_retries), "Packets that a busy receiver refused",
     "have the receivers call MPI more often, or send less at once"},
    {AT(throttled_peers), "Times that a rank throttled a sender",
     "post receives sooner, or raise mtl_efa_unexpected_budget"},
    {AT(failovers), "Paths that failed, and whose work moved to other rails",
     "replace the instance whose NIC or link failed"},
    {AT(ah_evictions), "Address handles given up for lack of room", "run fewer ranks per NIC"},
    {AT(coll_refusals), "Communicators whose collectives got no shared memory",
     "free communicators that are no longer used"},
};

static bool put_counted_costs(FILE *out, const job_totals *job)
{
    uint64_t harmless_misses =
        efac_max(TOTAL(job, mr_cache_hits), (size_t)HARMLESS_MISSES * job->answered);
    bool found = false;
    for (const struct cost *cost = costs; cost < costs + EFAC_COUNT_OF(costs); cost++) {
        counter_sum sum = sum_at(job, cost->offset);
        if (sum.total > (cost->offset == AT(mr_cache_misses) ? harmless_misses : 0)) {
            fprintf(out, PREFIX "%s: %" PRIu64 ", most at rank %u on ", cost->what, sum.total,
                    sum.worst_rank);
            opal_common_efa_put_text(out, job->ranks[sum.worst_rank]->host);
            fprintf(out, ". Fix: %s.\n", cost->remedy);
            found = true;
        }
    }
    return found;
}

void why_print_summary(FILE *out, const why_totals *const *ranks, uint32_t size)
{
    job_totals job = {ranks, size, 0};
    for (uint32_t rank = 0; rank < size; rank++) {
        job.answered += ranks[rank] != NULL;
    }
    if (job.answered < size) {
        fprintf(out, PREFIX "This covers only the %u of %u ranks that sent their counters.\n",
                job.answered, size);
    }
    fprintf(out, PREFIX "Shared memory carried %" PRIu64 " messages, and ",
            TOTAL(&job, shm_sends) + TOTAL(&job, self_sends));
    put_bytes(out, sum_at(&job, offsetof(why_totals, inbox_bytes)).total + TOTAL(&job, cma_bytes));
    fputs(" in all.\n", out);
    nic *nics = efac_alloc_zeroed((size_t)size * EFAC_RAILS_MAX * sizeof *nics);
    size_t count = list_nics(&job, nics);
    put_nic_traffic(out, &job, nics, count);
    bool has_counted_costs = put_counted_costs(out, &job);
    if (!put_nic_costs(out, nics, count) && !has_counted_costs) {
        fputs(PREFIX "Nothing that the transport counts has cost speed.\n", out);
    }
    free(nics);
}
