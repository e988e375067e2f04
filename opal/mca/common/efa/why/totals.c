/* SPDX-License-Identifier: BSD-3-Clause */
/* Brings the ranks' totals to rank 0, by mail, so that a rank without mtl_efa_stats hangs nobody.
 */
#include "opal/mca/common/efa/why/summary.h"

#include "core/util/clock.h"
#include "opal/mca/common/efa/common_efa_compat.h"
#include "opal/mca/common/efa/why/mail.h"
#include "opal/mca/common/efa/why/words.h"

/* How long to wait for totals to leave or to come. Without a barrier, ranks close far apart. */
#define PATIENCE_US (ompi_async_mpi_finalize ? EFAC_US_PER_SECOND / 20 : 2 * EFAC_US_PER_SECOND)

static uint64_t retransmissions_before[EFAC_RAILS_MAX];

/* Returns 0 with a driver too old to count them. */
static uint64_t read_retransmissions(const char *sysfs_path)
{
    char text[PATH_MAX];
    snprintf(text, sizeof text, "%s/ports/1/hw_counters/retrans_pkts", sysfs_path);
    FILE *file = fopen(text, "re");
    uint64_t count = file && fgets(text, sizeof text, file) ? strtoull(text, NULL, 10) : 0;
    if (file) {
        fclose(file);
    }
    return count;
}

void why_begin_summary(void)
{
    efac_traffic traffic;
    efac_am_enter(opal_common_efa_endpoint);
    efac_query_traffic(opal_common_efa_endpoint, &traffic);
    efac_am_leave(opal_common_efa_endpoint);
    for (unsigned rail = 0; rail < traffic.rail_count; rail++) {
        retransmissions_before[rail] = read_retransmissions(traffic.rails[rail].sysfs_path);
    }
}

static void find_own_totals(why_totals *own)
{
    efac_traffic traffic;
    memset(own, 0, sizeof *own);
    efac_guest_enter(opal_common_efa_endpoint);
    efac_query_traffic(opal_common_efa_endpoint, &traffic);
    own->counters = *efac_get_counters(opal_common_efa_endpoint);
    efac_guest_leave(opal_common_efa_endpoint);
    own->inbox_bytes = traffic.inbox_bytes;
    snprintf(own->host, sizeof own->host, "%s", opal_process_info.nodename);
    for (unsigned rail = 0; rail < traffic.rail_count; rail++) {
        why_nic_totals *nic = &own->nics[rail];
        uint64_t now = read_retransmissions(traffic.rails[rail].sysfs_path);
        snprintf(nic->device, sizeof nic->device, "%s", traffic.rails[rail].device);
        nic->bytes = traffic.rails[rail].bytes;
        nic->retransmissions = now - efac_min(now, retransmissions_before[rail]);
        nic->is_lost = traffic.rails[rail].is_lost;
    }
}

/* Tries each rail in turn, for as long as the device says that the letter was lost. */
static void send_totals(const why_totals *own)
{
    uint64_t end_us = efac_now_us() + PATIENCE_US;
    for (uint32_t rail = 0; rail < EFAC_RAILS_MAX; rail++) {
        why_mail_discard(WHY_RECEIPT);
        why_mail_send(0, (why_header){.type = WHY_TOTALS, .rail = rail}, own, sizeof *own);
        while (!why_mail_is_sent() && efac_now_us() < end_us) {
            why_mail_wait(end_us);
        }
        if (!why_mail_has(WHY_RECEIPT)) {
            return;
        }
    }
}

/* Returns NULL for a letter of the wrong size. */
static const why_totals *copy_totals(const why_letter *letter)
{
    if (letter->size != sizeof(why_totals)) {
        return NULL;
    }
    why_totals *copy = memcpy(efac_alloc_zeroed(letter->size), letter->body, letter->size);
    copy->host[WHY_NAME_SIZE - 1] = '\0';
    for (unsigned rail = 0; rail < EFAC_RAILS_MAX; rail++) {
        copy->nics[rail].device[WHY_NAME_SIZE - 1] = '\0';
    }
    return copy;
}

static void receive_totals(const why_totals **ranks, uint32_t size)
{
    uint64_t end_us = efac_now_us() + PATIENCE_US;
    why_mail_expect(PATIENCE_US);
    for (uint32_t count = 0; count < size && efac_now_us() < end_us;) {
        why_letter *letter = why_mail_take(WHY_TOTALS);
        if (!letter) {
            why_mail_wait(end_us);
        } else if (!ranks[letter->header.rank]) {
            ranks[letter->header.rank] = copy_totals(letter);
            count++;
            end_us = efac_now_us() + PATIENCE_US;
        }
        free(letter);
    }
}

char *why_gather_summary(void)
{
    why_totals own;
    find_own_totals(&own);
    send_totals(&own);
    if (OPAL_PROC_MY_NAME.vpid != 0) {
        return NULL;
    }
    uint32_t size = opal_common_efa_job_size();
    const why_totals **ranks = efac_alloc_zeroed(size * sizeof(void *));
    receive_totals(ranks, size);
    char *text;
    size_t text_size;
    FILE *out = why_open_text(&text, &text_size);
    why_print_summary(out, ranks, size);
    fclose(out);
    for (uint32_t rank = 0; rank < size; rank++) {
        free((void *)ranks[rank]);
    }
    free((void *)ranks);
    return text;
}
