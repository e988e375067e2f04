/* The doctor's checks. Each reports through findings.h. */
#ifndef TOOLS_DOCTOR_CHECKS_H
#define TOOLS_DOCTOR_CHECKS_H

#include <stdbool.h>
#include <unistd.h>

void check_open_mpi(void);
void check_selection(void);
void check_host(void);
bool host_has_nic(void);
void check_nics(void);
void check_loopback(const char *nic);
void check_variables(void);

/* One line for each variable of libfabric and mtl/ofi: its name, a tab, and its equivalent. */
void print_variables(void);

/* Limits are judged for a job that fills the host. */
static inline unsigned ranks_of_a_full_host(void)
{
    long cpus = sysconf(_SC_NPROCESSORS_ONLN);
    return cpus > 2 ? (unsigned)cpus : 2;
}

#endif
