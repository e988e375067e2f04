/* Checked messages between two endpoints of one NIC, with shared memory off. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "core/efacore.h"
#include "core/util/clock.h"
#include "perf/pattern.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/findings.h"

#define FIX_DEVICE                                                                              \
    "Fix: let the instance's security group allow all traffic to and from itself, and look in " \
    "dmesg for what the efa driver reports."
#define LARGEST EFAC_MIB

enum {
    SENDER,
    RECEIVER,
    ENDS,
    TIMEOUT_SECONDS = 10
};

/* Inline, one packet, several packets, and a rendezvous. */
static const size_t sizes[] = {8, 4 * EFAC_KIB, 48 * EFAC_KIB, LARGEST};

#define SIZE_COUNT (sizeof(sizes) / sizeof(sizes[0]))

struct end {
    efac_request request; /* first, for note_completion */
    bool complete;
    efac_endpoint *endpoint;
    uint8_t *buffer;
    fi_addr_t peer;
};

static void note_completion(efac_request *request)
{
    ((struct end *)request)->complete = true;
}

static void end_the_report(const char *text)
{
    finding("loopback", VERDICT_FAILURE, "%s", text);
    exit(findings_end());
}

static int open_end(struct end *end, const char *nic, efac_error *error)
{
    efac_config config;
    efac_config_defaults(&config);
    config.shm = false;
    config.expect_remote_peers = true;
    config.devices = nic;
    config.close_timeout_ms = 1000;
    int status = efac_open(&config, &end->endpoint, error);
    if (status != 0) {
        return status;
    }
    efac_info info;
    efac_query(end->endpoint, &info);
    end->buffer = efac_alloc_zeroed(LARGEST);
    return info.device != NULL ? 0 : efac_error_set(error, -FI_ENODEV, "%s", info.why_no_device);
}

static int introduce(struct end *end, const struct end *other, efac_error *error)
{
    const efac_address *address = efac_own_address(other->endpoint);
    return efac_av_insert(end->endpoint, address, efac_address_size(address), &end->peer, error);
}

static int take_failure(struct end *end, efac_error *error)
{
    efac_error_event event;
    if (efac_events_read_error(end->endpoint, &event, NULL) > 0) {
        return efac_error_set(error, -FI_EIO, "%s", event.error.text);
    }
    if (end->complete && end->request.status != 0) {
        return efac_error_set(error, -FI_EIO, "a message of %zu bytes failed. " FIX_DEVICE,
                              end->request.size);
    }
    return 0;
}

static int await(struct end ends[ENDS], efac_error *error)
{
    uint64_t deadline = efac_now_us() + TIMEOUT_SECONDS * EFAC_US_PER_SECOND;
    int status = 0;
    do {
        for (int i = 0; i < ENDS && status == 0; i++) {
            efac_progress(ends[i].endpoint);
            status = take_failure(&ends[i], error);
        }
        if (status == 0 && efac_now_us() > deadline) {
            status = efac_error_set(error, -FI_ETIMEDOUT,
                                    "a message of %zu bytes did not arrive in %d s. " FIX_DEVICE,
                                    ends[SENDER].request.size, TIMEOUT_SECONDS);
        }
    } while (status == 0 && !(ends[SENDER].complete && ends[RECEIVER].complete));
    return status;
}

static int transfer(struct end ends[ENDS], size_t size, efac_error *error)
{
    for (int i = 0; i < ENDS; i++) {
        ends[i].complete = false;
        ends[i].request =
            (efac_request){.buffer = ends[i].buffer, .size = size, .complete = note_completion};
    }
    pattern_fill(ends[SENDER].buffer, size, size, 0);
    efac_receive(ends[RECEIVER].endpoint, &ends[RECEIVER].request);
    efac_send(ends[SENDER].endpoint, ends[SENDER].peer, &ends[SENDER].request);
    int status = await(ends, error);
    size_t right = pattern_match(ends[RECEIVER].buffer, size, size, 0);
    if (status == 0 && right != size) {
        return efac_error_set(error, -FI_EIO,
                              "byte %zu of %zu arrived wrong. Fix: run no job here, and report it "
                              "with the output of ompi-efa doctor --json.",
                              right, size);
    }
    return status;
}

static int exchange(struct end ends[ENDS], const char *nic, efac_error *error)
{
    int status = 0;
    for (int i = 0; i < ENDS && status == 0; i++) {
        status = open_end(&ends[i], nic, error);
    }
    for (int i = 0; i < ENDS && status == 0; i++) {
        status = introduce(&ends[i], &ends[ENDS - 1 - i], error);
    }
    for (size_t i = 0; i < SIZE_COUNT && status == 0; i++) {
        status = transfer(ends, sizes[i], error);
    }
    return status;
}

static void report_arrival(const struct end ends[ENDS], const char *nic)
{
    const efac_counters *sent = efac_get_counters(ends[SENDER].endpoint);
    const efac_counters *received = efac_get_counters(ends[RECEIVER].endpoint);
    fact_number("messages", (int64_t)received->srd_recvs);
    fact_number("rdma_reads", (int64_t)received->rdma_reads);
    efac_info info;
    efac_query(ends[SENDER].endpoint, &info);
    if (info.registers_buffers && sent->rdma_fallbacks + received->rdma_fallbacks > 0) {
        finding("loopback", VERDICT_WARNING,
                "%s: the data arrived intact, but 1 MiB could not move by RDMA. Fix: set ulimit -l "
                "unlimited, or end other jobs that hold the device's registrations.",
                nic);
        return;
    }
    finding("loopback", VERDICT_OK,
            "%s carried %" PRIu64 " messages of 8 bytes to 1 MiB intact, the largest %s.", nic,
            received->srd_recvs, received->rdma_reads > 0 ? "by RDMA read" : "in packets");
}

void check_loopback(const char *nic)
{
    struct end ends[ENDS] = {0};
    efac_error error;
    efac_set_fatal_handler(end_the_report);
    fact_text("name", nic);
    if (exchange(ends, nic, &error) == 0) {
        report_arrival(ends, nic);
    } else {
        finding("loopback", VERDICT_FAILURE, "%s: %s", nic, error.text);
    }
    for (int i = 0; i < ENDS && ends[i].endpoint != NULL; i++) {
        efac_close(ends[i].endpoint, EFAC_CLOSE_AFTER_ERROR, NULL);
    }
    for (int i = 0; i < ENDS; i++) {
        free(ends[i].buffer);
    }
}
