/* Each message carries the length of its burst; a length of 0 ends the measurement. */
#include "tools/probe/trips.h"

#include <sys/param.h>

#include "core/util/clock.h"
#include "tools/probe/figures.h"
#include "tools/probe/samples.h"

enum {
    READ_BURST = 16,
    BYTES_PER_US_IN_GB_PER_S = 1000
};

static double time_sends(struct channel *channel, uint32_t count, uint32_t bytes)
{
    struct samples samples = {0};
    while (samples_wanted(&samples)) {
        int64_t start_ns = efac_now_ns();
        channel_send(channel, count, bytes, count);
        channel_receive(channel);
        samples_add(&samples, start_ns);
        channel_flush(channel);
    }
    return samples_time(&samples);
}

static double time_reads(struct channel *channel, uint32_t count)
{
    struct samples samples = {0};
    while (samples_wanted(&samples)) {
        int64_t start_ns = efac_now_ns();
        channel_read(channel, count);
        channel_flush(channel);
        samples_add(&samples, start_ns);
    }
    return samples_time(&samples);
}

/* In GB/s; 0 if noise hid the time. */
static double bandwidth_of(uint32_t bytes, double us)
{
    return us > 0 ? bytes / us / BYTES_PER_US_IN_GB_PER_S : 0;
}

/* On a fast NIC the gap limits even full packets, so only reads can show its bandwidth. */
static double read_bandwidth(struct channel *channel)
{
    if (!channel->own.readable || !channel->peer.readable) {
        return 0;
    }
    double one = time_reads(channel, 1);
    double each = (time_reads(channel, READ_BURST) - one) / (READ_BURST - 1);
    return bandwidth_of(CHANNEL_READ_BYTES, each);
}

/* What each further message adds to the time of a burst of one. */
static double time_of_each(struct channel *channel, uint32_t bytes, double one)
{
    return (time_sends(channel, CHANNEL_BURST, bytes) - one) / (CHANNEL_BURST - 1);
}

void trips_time(struct channel *channel)
{
    uint32_t full = channel->packet_bytes;
    double one_small = time_sends(channel, 1, CHANNEL_SMALL_BYTES);
    double one_full = time_sends(channel, 1, full);
    double gap = time_of_each(channel, CHANNEL_SMALL_BYTES, one_small);
    double by_sends = bandwidth_of(full, time_of_each(channel, full, one_full));
    double by_reads = read_bandwidth(channel);
    double bandwidth = MAX(by_sends, by_reads);
    double in_the_nic = bandwidth > 0 ? full / bandwidth / BYTES_PER_US_IN_GB_PER_S : 0;
    channel_send(channel, 1, CHANNEL_SMALL_BYTES, 0);
    channel_flush(channel);

    print_figure("latency", one_small / 2 - gap);
    print_figure("gap", gap);
    print_figure("bandwidth", bandwidth);
    print_figure("packet", one_full - one_small - in_the_nic);
}

void trips_answer(struct channel *channel)
{
    for (uint32_t count; (count = channel_receive(channel)) > 0;) {
        while (--count > 0) {
            channel_receive(channel);
        }
        channel_send(channel, 1, CHANNEL_SMALL_BYTES, 0);
    }
    channel_flush(channel);
}
