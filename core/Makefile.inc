# Unit tests link the convenience library, which hides nothing from them.
noinst_LTLIBRARIES += core/libefacore_objects.la
pkglib_LTLIBRARIES += core/libefacore.la

CORE_CPPFLAGS = $(AM_CPPFLAGS) $(VERBS_CFLAGS) $(HWLOC_CFLAGS)
# Assertions are checked in sanitizer builds only.
core_libefacore_objects_la_CPPFLAGS = $(CORE_CPPFLAGS) $(if $(SANITIZERS),,-DNDEBUG)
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
    core/rdm/base/endpoint.h \
    core/rdm/base/events.c core/rdm/base/events.h \
    core/rdm/base/fault.c core/rdm/base/fault.h \
    core/rdm/base/frame.h \
    core/rdm/base/lock.c core/rdm/base/lock.h \
    core/rdm/base/loss.c \
    core/rdm/base/peer.c core/rdm/base/peer.h \
    core/rdm/base/queue.c core/rdm/base/queue.h \
    core/rdm/base/wire.h \
    core/rdm/ep/active.c \
    core/rdm/ep/api.c \
    core/rdm/ep/arrival.c core/rdm/ep/arrival.h \
    core/rdm/ep/close.c \
    core/rdm/ep/datagrams.c \
    core/rdm/ep/dispatch.c \
    core/rdm/ep/ep.h \
    core/rdm/ep/flush.c \
    core/rdm/ep/helper.c \
    core/rdm/ep/inspection.c \
    core/rdm/ep/losses.c \
    core/rdm/ep/open.c \
    core/rdm/ep/progress.c \
    core/rdm/ep/state.h \
    core/rdm/ep/teardown.c \
    core/rdm/ep/watchdog.c \
    core/rdm/link/addresses.c \
    core/rdm/link/completion.c \
    core/rdm/link/connection.c \
    core/rdm/link/departures.c \
    core/rdm/link/eviction.c \
    core/rdm/link/link.h \
    core/rdm/link/peers.c \
    core/rdm/link/rails.c \
    core/rdm/link/registration.c \
    core/rdm/link/send.c \
    core/rdm/link/state.h \
    core/rdm/path/control.c \
    core/rdm/path/failover.c \
    core/rdm/path/multirail.c core/rdm/path/multirail.h \
    core/rdm/path/path.c core/rdm/path/path.h \
    core/rdm/path/piece.c \
    core/rdm/path/rdma.c core/rdm/path/rdma.h \
    core/rdm/path/retransmit.c core/rdm/path/retransmit.h \
    core/rdm/path/state.h \
    core/rdm/rma/atomics.c \
    core/rdm/rma/credits.c \
    core/rdm/rma/device.c \
    core/rdm/rma/emulated.c \
    core/rdm/rma/op.c \
    core/rdm/rma/parts.c core/rdm/rma/parts.h \
    core/rdm/rma/regions.c \
    core/rdm/rma/rma.h \
    core/rdm/rma/start.c \
    core/rdm/rma/state.h \
    core/rdm/rma/target.c \
    core/rdm/tag/bounce.c core/rdm/tag/bounce.h \
    core/rdm/tag/budget.c core/rdm/tag/budget.h \
    core/rdm/tag/chains.c core/rdm/tag/chains.h \
    core/rdm/tag/cursors.c core/rdm/tag/cursors.h \
    core/rdm/tag/fast_send.c \
    core/rdm/tag/head.c core/rdm/tag/head.h \
    core/rdm/tag/match.c core/rdm/tag/match.h \
    core/rdm/tag/receive.c \
    core/rdm/tag/rendezvous.c \
    core/rdm/tag/rx_op.c core/rdm/tag/rx_op.h \
    core/rdm/tag/send.c \
    core/rdm/tag/starvation.c core/rdm/tag/starvation.h \
    core/rdm/tag/state.h \
    core/rdm/tag/tx_op.c core/rdm/tag/tx_op.h \
    core/rdm/tag/unexpected.c \
    core/rdm/tag/window.c core/rdm/tag/window.h \
    core/shm/cma.c core/shm/cma.h \
    core/shm/ring.c core/shm/ring.h \
    core/shm/segment.c core/shm/segment.h \
    core/srd/barriers.h \
    core/srd/buffers.c core/srd/buffers.h \
    core/srd/choice.c core/srd/choice.h \
    core/srd/cq.c core/srd/cq.h \
    core/srd/device.c core/srd/device.h \
    core/srd/direct.h \
    core/srd/locality.c core/srd/locality.h \
    core/srd/mr_cache.c core/srd/mr_cache.h core/srd/mr_entries.h \
    core/srd/mr_limits.c core/srd/mr_limits.h \
    core/srd/mr_register.c \
    core/srd/mr_releases.c core/srd/mr_releases.h \
    core/srd/mr_sightings.c core/srd/mr_sightings.h \
    core/srd/negotiation.h \
    core/srd/nics.c core/srd/nics.h \
    core/srd/rail.c core/srd/rail.h \
    core/srd/receive.c core/srd/receive.h \
    core/srd/remote.c core/srd/remote.h \
    core/srd/send.c core/srd/send.h \
    core/srd/spread.c core/srd/spread.h \
    core/srd/status.c core/srd/status.h \
    core/util/blocks.c core/util/blocks.h \
    core/util/clock.h \
    core/util/compiler.h \
    core/util/copy.c core/util/copy.h \
    core/util/counters.h \
    core/util/error.c core/util/error.h \
    core/util/id_table.c core/util/id_table.h \
    core/util/list.h \
    core/util/page_watch.h \
    core/util/pool.c core/util/pool.h \
    core/util/random.h \
    core/util/shared_memory.c core/util/shared_memory.h \
    core/util/thread.c core/util/thread.h
