/* The wire's latency, gap and bandwidth, from bursts that the peer answers with one message. */
#ifndef TOOLS_PROBE_TRIPS_H
#define TOOLS_PROBE_TRIPS_H

#include "tools/probe/channel.h"

/* Prints the figures, and then lets the peer's trips_answer() return. */
void trips_time(struct channel *channel);
void trips_answer(struct channel *channel);

#endif
