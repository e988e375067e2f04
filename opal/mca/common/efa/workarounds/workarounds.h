/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Every workaround for a fault of Open MPI or its launcher: where it is, the versions that need it,
 * and the fault. Versions were read in the sources of 4.1.0 to 4.1.8 and 5.0.0 to 5.0.10, and "all"
 * means those. "Seen on" means that no other release was checked. Differences between versions
 * that are not faults are in common_efa_compat.h.
 */
#ifndef OPAL_COMMON_EFA_WORKAROUNDS_H
#define OPAL_COMMON_EFA_WORKAROUNDS_H

#include "opal/datatype/opal_convertor.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/*
 * convertor.c: as the core's callbacks for datatypes, with `packer` an opal_convertor_t.
 * All: part of an element is unpacked through 16 bytes, which a long double complex overruns.
 */
size_t opal_common_efa_convertor_pack(void *packer, void *to, size_t size);
size_t opal_common_efa_convertor_unpack(void *packer, const void *from, size_t size, bool last);

/*
 * convertor.c. Seen on 4.1.4 and v6.0.x: packing one block with a gap after it leaves the piece's
 * length as it was. A local copy, as by osc/sm, then fills the rest of a larger buffer with stale
 * bytes. Returns false if Open MPI's calls cannot be redirected.
 */
bool opal_common_efa_mend_local_copies(void);
int32_t opal_common_efa_pack_and_trim(opal_convertor_t *convertor, struct iovec *pieces,
                                      uint32_t *count, size_t *size);

/*
 * coll_han.c. 5.0 chooses coll/han across nodes. Seen on 5.0.7: han misplaces data, hangs, crashes
 * or leaks in valid programs.
 */
void opal_common_efa_avoid_han(void);
/* Have the user's settings left han a priority above 0? */
bool opal_common_efa_han_is_wanted(void);

/*
 * descriptions.c: derived datatypes that Open MPI builds or copies wrongly.
 * - All: the overrun that convertor.c avoids, when Open MPI unpacks by itself.
 * - 5.0: unrolled loops round a stride down to whole elements, and on x86 copy only 10 of a
 *   REAL*16's bytes.
 * - Seen on 4.1.4 and 5.0.7: a vector's stride of -1 byte is taken to mean adjacent blocks, and a
 *   struct whose empty last member widens its extent is taken to have no gaps.
 * Returns false if Open MPI's calls cannot be redirected.
 */
bool opal_common_efa_mend_descriptions(void);

/*
 * gpu_buffers.c. Seen on 5.0.7: the CPU touches GPU memory that a datatype reaches from another
 * address, such as MPI_BOTTOM, or that holds packed bytes, is attached for buffered sends, or gets
 * a large message from host memory under pml/ob1. The accelerator component is unloaded with the
 * last session, and the next one calls it. Returns false if Open MPI's calls cannot be redirected.
 */
bool opal_common_efa_mend_gpu_buffers(void);

/*
 * gpu_files.c. Seen on 5.0.7: ROMIO knows no GPU memory. ompio touches it under external32 and in
 * fcoll/dynamic, and never ends a read that passes the end of the file. Seen on v6.0.x: ompio's
 * flag for an open file is also the one that promises it no GPU buffers.
 */
void opal_common_efa_mend_gpu_files(void);

/*
 * patcher.c. All: the patcher overwrites several instructions of a libc function, which crashes a
 * thread that is inside it. Returns false if Open MPI's memory hooks are off.
 */
bool opal_common_efa_install_ompi_hooks(void *libc);

/*
 * pmix_socket.c. 5.0 finalizes PMIx with the last session. Seen on 5.0.7: the PMIx server then
 * drops the rank from fences, and the next MPI_Session_init hangs.
 */
void opal_common_efa_keep_launcher_connection(void);

/*
 * pmix_waits.c. All: connecting, disconnecting and making a communicator from a group (5.0) block
 * in PMIx without progress. A packet refused just before is never resent, and its receiver hangs.
 */
void opal_common_efa_wrap_pmix_waits(bool wraps);

/*
 * positions.c. Seen on 4.1.4 and 5.0.7: a convertor that skips ahead loses its place in a derived
 * datatype, so pml/ob1 misplaces fragments that arrive out of order. Returns false if Open MPI's
 * calls cannot be redirected.
 */
bool opal_common_efa_mend_positions(void);

/*
 * reductions.c: wrong results in accumulates and in collectives.
 * - Seen on 4.1.4 and 5.0.7: MPI_OFFSET is compared as unsigned, and op/avx adds 8-bit and 16-bit
 *   integers with saturation.
 * - Seen on 4.1.4: MPI_UNSIGNED_LONG is compared as signed.
 */
void opal_common_efa_mend_reductions(void);

/*
 * These need a component's types, or are a few lines of other code, and so are not in this folder.
 *
 * mtl_efa_own_send.c
 * - Before 4.1.7, and 5.0.0 to 5.0.3: pml/cm's send requests never release a derived datatype.
 * - All: a second start of MPI_Bsend_init sends freed memory.
 * - All: MPI_Bsend fails if an earlier one was received but its completion is still on the way.
 * mtl_efa_held_send.c
 * - All: pml/cm uses a send after marking it complete, when another thread may have freed it.
 * common_efa_threads.h
 * - All: ompi_request_complete has no write barrier of its own.
 * osc_efa_sm.c
 * - Seen on 4.1.4 and 5.0.7: osc/sm garbles accumulates of derived types made of padded pairs.
 *   Under MPI_MODE_NOCHECK it counts the last exposure epoch's origins again, and its MPI_Win_test
 *   makes no progress.
 * coll_efa_libnbc.c
 * - Seen on 5.0.7: MPI_Ireduce overruns its scratch memory if the datatype has a lower bound.
 * coll_efa_staged.c
 * - All: coll/cuda wraps only some blocking reductions, and misplaces data that has a lower bound.
 * btl_efa_rdma.c
 * - All: osc/rdma only asserts that a put or get succeeded, and seeks atomic flags in btl_flags.
 * - Seen on 4.1.4: osc/rdma asks for a compare-and-swap of mapped memory with no registration.
 * common_efa_compat.{c,h}
 * - Before 4.1.6: pml/cm fills in only half of a contiguous send's convertor.
 * - 5.0.0 to 5.0.8: only pml/ob1 starts the BTLs, so no window can be made under pml/cm.
 * common_efa_hooks.c
 * - All: the memory hooks do not cover sbrk, syscall() or the newer kinds of madvise.
 * common_efa_parameters.c
 * - All: a number is read only as far as it parses, so "lots" is 0 and "1.5m" is 1.
 *
 * Seen in testing, with the versions not established:
 * - common_efa_log.c: an abort can wait for ever for the launcher, and exits with 0 under ULFM.
 * - common_efa_peers.c: PMIx may keep a key's first value, or answer one of two equal requests.
 * - common_efa_selection.c: osc/rdma crashes when it mixes btl/vader with our BTL.
 */

#endif
