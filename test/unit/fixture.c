/* SPDX-License-Identifier: BSD-3-Clause */
#include "test/unit/fixture.h"

#include "core/util/clock.h"
#include "test/unit/operation.h"

#include <stdio.h>
#include <unistd.h>

#define NODES_MAX 128
#define RUN_SECONDS_MAX 10
/* Ends a test that hangs inside the core, where RUN_UNTIL cannot. */
#define TEST_SECONDS_MAX 60
#define TURNS_IN_A_WHILE 1000

typedef struct allocation {
    struct allocation *next;
    max_align_t bytes[];
} allocation;

struct fixture fixture;

static node nodes[NODES_MAX];
static int32_t node_count;
static allocation *allocations;

void *fixture_alloc(size_t size)
{
    allocation *made = calloc(1, sizeof *made + size); /* unseen by allocation.c */
    REQUIRE(made);
    made->next = allocations;
    allocations = made;
    return made->bytes;
}

int fixture_setup(void **state)
{
    const char *profile = *state;
    alarm(TEST_SECONDS_MAX);
    fixture = (struct fixture){0};
    efac_config_defaults(&fixture.config);
    fixture.config.callbacks = (efac_callbacks){.pack = operation_pack, .unpack = operation_unpack};
    fixture.config.shm = !profile;
    fixture.config.expect_remote_peers = profile != NULL;
    fixture.config.local_ranks = 8; /* rings of 256 KiB, which a test can soon fill */
    fixture.config.disabled = getenv("WITHOUT_LARGE_COPIES") ? EFAC_FEATURE_LARGE_COPIES : 0;
    fixture.config.fast_overwrite = true; /* on any processor */
    fixture.config.close_timeout_ms = 1000;
    softefa()->set_profile(profile ? profile : "p5en");
    set_disorder(0, 0);
    softefa()->reset_counts();
    return 0;
}

int fixture_teardown(void **state)
{
    (void)state;
    uint64_t malformed = 0;
    while (node_count > 0) {
        node *last = &nodes[--node_count];
        if (last->endpoint) {
            node_close(last, EFAC_CLOSE_AFTER_ERROR);
        }
        malformed += last->counters->malformed_packets;
    }
    while (allocations) {
        allocation *freed = allocations;
        allocations = freed->next;
        free(freed);
    }
    alarm(0);
    assert_true(malformed == 0 || fixture.expects_malformed);
    return softefa()->drain() ? 0 : -1;
}

node *node_open_on(const char *host)
{
    REQUIRE(node_count < NODES_MAX);
    node *opened = &nodes[node_count];
    *opened = (node){.rank = node_count};
    snprintf(opened->host, sizeof opened->host, "%s", host);
    softefa()->set_host(host);
    efac_config config = fixture.config;
    config.name = (uint64_t)opened->rank;
    efac_error error;
    if (efac_open(&config, &opened->endpoint, &error)) {
        fail_at(error.text, __FILE__, __LINE__);
    }
    /* No test here forks, and qemu-user has no RDMA netlink to tell that forking is safe. */
    for (unsigned rail = 0; rail < opened->endpoint->rail_count; rail++) {
        opened->endpoint->rail[rail].device.hides_pages_from_fork = false;
    }
    opened->counters = efac_get_counters(opened->endpoint);
    const efac_address *address = efac_own_address(opened->endpoint);
    memcpy(&opened->with_rails, address, efac_address_size(address));
    node_count++;
    return opened;
}

node *node_open(void)
{
    char host[sizeof nodes[0].host];
    snprintf(host, sizeof host, "host%d", node_count);
    return node_open_on(host);
}

static bool watch_works(void)
{
    return true;
}

static const char *add_to_watch(uintptr_t start, uintptr_t end)
{
    bool refused = start < fixture.unwatchable.end && fixture.unwatchable.start < end;
    return refused ? "the test says so." : NULL;
}

static void catch_up(uintptr_t start, uintptr_t end)
{
    (void)start;
    (void)end;
}

void node_keep_registrations(node *owner)
{
    static const efac_page_watch watch = {watch_works, add_to_watch, catch_up};
    efac_keep_registrations(owner->endpoint, &watch);
}

static void set_manual(bool manual)
{
    struct softefa_knobs knobs = softefa()->knobs();
    knobs.manual = manual;
    softefa()->set_knobs(knobs);
}

size_t node_close(node *closed, efac_close_mode mode)
{
    efac_close_report *report = fixture_alloc(sizeof *report);
    set_manual(false);
    efac_close(closed->endpoint, mode, report);
    set_manual(true);
    closed->endpoint = NULL;
    closed->counters = &report->counters;
    closed->losses = &report->losses;
    return report->losses.count;
}

fi_addr_t address_of(const node *from, const node *to)
{
    fi_addr_t address;
    efac_error error;
    if (efac_av_insert(from->endpoint, &to->with_rails, efac_address_size(&to->address), &address,
                       &error)) {
        fail_at(error.text, __FILE__, __LINE__);
    }
    return address;
}

efac_peer *peer_of(const node *from, const node *to)
{
    return efac_peer_of(efac_av_resolve_checked(&from->endpoint->av, address_of(from, to)));
}

struct softefa_counts device_counts(const node *counted)
{
    return softefa()->counts(counted->host);
}

void set_disorder(uint64_t seed, uint32_t rnr_percent)
{
    softefa()->set_knobs((struct softefa_knobs){
        .manual = true, .disorder = seed != 0, .seed = seed, .rnr_percent = rnr_percent});
}

static bool is_awake(const node *each)
{
    return each->endpoint && !each->asleep;
}

void turn(void)
{
    softefa()->step();
    for (const node *each = nodes; each < nodes + node_count; each++) {
        if (is_awake(each)) {
            efac_progress(each->endpoint);
        }
    }
}

void run_a_while(void)
{
    for (int i = 0; i < TURNS_IN_A_WHILE; i++) {
        turn();
    }
}

static bool is_busy(efac_endpoint *endpoint)
{
    const efac_srd_rail *rail = endpoint->rail;
    return efac_progress(endpoint) > 0 || endpoint->has_waiting ||
           (rail && rail->free_tx_count < rail->sq_depth);
}

static bool all_settled(void)
{
    bool busy = softefa()->step();
    for (const node *each = nodes; each < nodes + node_count; each++) {
        busy |= is_awake(each) && is_busy(each->endpoint);
    }
    return !busy;
}

void settle(void)
{
    RUN_UNTIL(all_settled() && all_settled());
}

uint64_t run_deadline(void)
{
    return efac_now_us() + RUN_SECONDS_MAX * EFAC_US_PER_SECOND;
}

void turn_before(uint64_t deadline_us, const char *condition, const char *file, int line)
{
    if (efac_now_us() > deadline_us) {
        fail_at(condition, file, line);
    }
    turn();
}
