/* SPDX-License-Identifier: BSD-3-Clause */
/*
 * Preloaded to see whether libfabric takes its direct data path, of which it logs nothing: only
 * that path asks libefa where a QP's rings are.
 */
#include <dlfcn.h>
#include <errno.h>
#include <stdint.h>
#include <stdio.h>

/* Declared here because the build's own rdma-core may predate it. */
struct ibv_qp;
struct efadv_wq_attr;
typedef int query_rings(struct ibv_qp *qp, struct efadv_wq_attr *sq, struct efadv_wq_attr *rq,
                        uint32_t bytes);
query_rings efadv_query_qp_wqs;

int efadv_query_qp_wqs(struct ibv_qp *qp, struct efadv_wq_attr *sq, struct efadv_wq_attr *rq,
                       uint32_t bytes)
{
    void *libefa = dlopen("libefa.so.1", RTLD_LAZY | RTLD_NOLOAD);
    if (!libefa) {
        return ENOSYS;
    }
    query_rings *real = (query_rings *)dlsym(libefa, "efadv_query_qp_wqs");
    int error = real ? real(qp, sq, rq, bytes) : ENOSYS;

    dlclose(libefa);
    if (!error) {
        fputs("ring_witness: the client took a QP's rings\n", stderr);
    }
    return error;
}
