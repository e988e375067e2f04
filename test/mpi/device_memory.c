/*
 * What opal_common_efa_describe decides in a CUDA build of Open MPI. It is compiled here as for
 * one, and this file does that build's part: preparing a convertor marks a buffer on the "device".
 */
#include "opal_config.h"

#undef OPAL_CUDA_SUPPORT
#define OPAL_CUDA_SUPPORT 1

#include "opal/mca/common/efa/common_efa_compat.h"

#include "ompi/datatype/ompi_datatype.h"

#include <dlfcn.h>

#include "test/mpi/harness.h"

enum {
    BYTES = 64,
    LOWER_BOUND = 8
};

static char host[LOWER_BOUND + BYTES];
static char device[LOWER_BOUND + BYTES];

bool opal_common_efa_has_gpu = true;

#if OMPI_MAJOR_VERSION == 4
#define RECEIVE_FLAGS(buffer) ((buffer) == device ? CONVERTOR_CUDA : 0)

int32_t opal_convertor_prepare_for_send(opal_convertor_t *convertor,
                                        const struct opal_datatype_t *datatype, size_t count,
                                        const void *buffer)
{
    __typeof__(opal_convertor_prepare_for_send) *real = dlsym(RTLD_NEXT, __func__);
    convertor->flags |= buffer == device ? CONVERTOR_CUDA : 0;
    return real(convertor, datatype, count, buffer);
}

/* As pml/cm does for a contiguous send before 4.1.6. */
static void fill_half(opal_convertor_t *convertor, MPI_Datatype type, char *buffer)
{
    convertor->remoteArch = ompi_mpi_local_convertor->remoteArch;
    convertor->flags = ompi_mpi_local_convertor->flags;
    convertor->master = ompi_mpi_local_convertor->master;
    convertor->local_size = type->super.size;
    convertor->pBaseBuf = (unsigned char *)buffer + type->super.true_lb;
    convertor->count = 1;
    convertor->pDesc = &type->super;
}
#else
#define RECEIVE_FLAGS(buffer) 0

static int check_address(const void *address, int *device_id, uint64_t *flags)
{
    *device_id = 0;
    *flags = 0;
    return address == device;
}
#endif

static void fill_for_send(opal_convertor_t *convertor, MPI_Datatype type, char *buffer)
{
    opal_convertor_copy_and_prepare_for_send(ompi_mpi_local_convertor, &type->super, 1, buffer, 0,
                                             convertor);
}

static void fill_for_receive(opal_convertor_t *convertor, MPI_Datatype type, char *buffer)
{
    opal_convertor_copy_and_prepare_for_recv(ompi_mpi_local_convertor, &type->super, 1, buffer,
                                             RECEIVE_FLAGS(buffer), convertor);
}

typedef void fill_call(opal_convertor_t *convertor, MPI_Datatype type, char *buffer);

/* Twice, as for a persistent request. */
static void check_decision(fill_call *fill, MPI_Datatype type, char *buffer)
{
    opal_convertor_t convertor;
    OBJ_CONSTRUCT(&convertor, opal_convertor_t);
    fill(&convertor, type, buffer);
    for (int start = 0; start < 2; start++) {
        efac_request request;
        void *first;
        opal_common_efa_describe(&convertor, &request);
        CHECK_EQUAL(request.memory, buffer == device ? EFAC_MEMORY_GPU : EFAC_MEMORY_HOST);
        CHECK_EQUAL(request.size, BYTES);
        CHECK(request.packer == (buffer == device ? &convertor : NULL));
        opal_convertor_get_current_pointer(&convertor, &first);
        CHECK((request.packer ? first : request.buffer) == buffer + LOWER_BOUND);
    }
    OBJ_DESTRUCT(&convertor);
}

int main(int argc, char **argv)
{
    MPI_Aint displacement = LOWER_BOUND;
    MPI_Datatype type;
    MPI_Init(&argc, &argv);
#if OMPI_MAJOR_VERSION == 4
    fill_call *const fills[] = {fill_for_send, fill_for_receive, fill_half};
#else
    fill_call *const fills[] = {fill_for_send, fill_for_receive};
    opal_accelerator.check_addr = check_address;
#endif
    MPI_Type_create_hindexed_block(1, BYTES, &displacement, MPI_BYTE, &type);
    MPI_Type_commit(&type);
    check_set_case("device memory");
    for (size_t i = 0; i < COUNT_OF(fills); i++) {
        check_set_step("convertor %zu", i);
        check_decision(fills[i], type, host);
        check_decision(fills[i], type, device);
    }
    MPI_Type_free(&type);
    MPI_Finalize();
    puts("passed");
    return 0;
}
