# Unit tests link the convenience library, which hides nothing from them.
noinst_LTLIBRARIES += core/libefacore_objects.la
pkglib_LTLIBRARIES += core/libefacore.la

CORE_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS) $(HWLOC_CFLAGS)
core_libefacore_objects_la_CPPFLAGS = $(CORE_CPPFLAGS)
core_libefacore_objects_la_CFLAGS = $(AM_CFLAGS) -fvisibility=hidden -fno-plt
core_libefacore_objects_la_LIBADD = $(VERBS_LIBS) $(HWLOC_LIBS) -lpthread
core_libefacore_objects_la_SOURCES = $(CORE_SOURCE_FILES)

core_libefacore_la_SOURCES =
core_libefacore_la_LIBADD = core/libefacore_objects.la
core_libefacore_la_LDFLAGS = -avoid-version

CORE_SOURCE_FILES = \
    core/av/address.h \
    core/av/av.c core/av/av.h \
    core/av/peer_map.c core/av/peer_map.h \
    core/efacore.h \
    core/rdm/addresses.c \
    core/rdm/arrival.c core/rdm/arrival.h \
    core/rdm/atomics.c core/rdm/atomics.h \
    core/rdm/backlog.c core/rdm/backlog.h \
    core/rdm/budget.c core/rdm/budget.h \
    core/rdm/close.c core/rdm/close.h \
    core/rdm/completion.c core/rdm/completion.h \
    core/rdm/credits.c core/rdm/credits.h \
    core/rdm/departures.c core/rdm/departures.h \
    core/rdm/dispatch.c core/rdm/dispatch.h \
    core/rdm/endpoint.c core/rdm/endpoint.h \
    core/rdm/events.c core/rdm/events.h \
    core/rdm/eviction.c core/rdm/eviction.h \
    core/rdm/exposure.c core/rdm/exposure.h \
    core/rdm/failover.c core/rdm/failover.h \
    core/rdm/failure.c core/rdm/failure.h \
    core/rdm/inbound.c core/rdm/inbound.h \
    core/rdm/journal.c core/rdm/journal.h \
    core/rdm/match.c core/rdm/match.h \
    core/rdm/outbound.c core/rdm/outbound.h \
    core/rdm/paths.c core/rdm/paths.h \
    core/rdm/peer.c core/rdm/peer.h \
    core/rdm/progress.c core/rdm/progress.h \
    core/rdm/rails.c core/rdm/rails.h \
    core/rdm/receive.c \
    core/rdm/regions.c core/rdm/regions.h \
    core/rdm/rendezvous.c core/rdm/rendezvous.h \
    core/rdm/rma.c core/rdm/rma.h \
    core/rdm/rma_device.c \
    core/rdm/rma_packets.c \
    core/rdm/rma_small_put.c \
    core/rdm/rma_target.c core/rdm/rma_target.h \
    core/rdm/send.c \
    core/rdm/signals.c core/rdm/signals.h \
    core/rdm/stripe.c core/rdm/stripe.h \
    core/rdm/transmit.c core/rdm/transmit.h \
    core/rdm/unexpected.c core/rdm/unexpected.h \
    core/rdm/watchdog.c core/rdm/watchdog.h \
    core/rdm/wire.h \
    core/shm/cma.c core/shm/cma.h \
    core/shm/ring.c core/shm/ring.h core/shm/route.h \
    core/shm/segment.c core/shm/segment.h \
    core/srd/barriers.h \
    core/srd/buffers.c core/srd/buffers.h \
    core/srd/choice.c core/srd/choice.h \
    core/srd/cq.c core/srd/cq.h \
    core/srd/device.c core/srd/device.h \
    core/srd/direct.h \
    core/srd/remote.c core/srd/remote.h \
    core/srd/locality.c core/srd/locality.h \
    core/srd/mr_cache.c core/srd/mr_cache.h \
    core/srd/negotiation.h \
    core/srd/nics.c core/srd/nics.h \
    core/srd/rail.c core/srd/rail.h \
    core/srd/receive.c core/srd/receive.h \
    core/srd/send.c core/srd/send.h \
    core/srd/spread.c core/srd/spread.h \
    core/srd/status.c core/srd/status.h \
    core/util/clock.h \
    core/util/compiler.h \
    core/util/copy.h \
    core/util/counters.h \
    core/util/error.c core/util/error.h \
    core/util/list.h \
    core/util/map.c core/util/map.h \
    core/util/page_watch.h \
    core/util/pool.c core/util/pool.h
