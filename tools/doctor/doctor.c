/* ompi-efa doctor: will a job on this host use EFA, and how well? */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "tools/commands.h"
#include "tools/doctor/checks.h"
#include "tools/doctor/findings.h"

static const char usage[] =
    "Usage: ompi-efa doctor [--json] [--no-mpi]\n"
    "       ompi-efa doctor --variables\n\n"
    "Says whether a job on this host will use EFA, and how to fix what is in its way.\n\n"
    "  --json       print one JSON object\n"
    "  --no-mpi     start no job, so that mpirun or srun can start the doctor on each node\n"
    "  --variables  check nothing; list libfabric's variables and their equivalents here\n\n"
    "Exits with 0 if all is well, 1 after a failure, 2 for bad usage, 3 after warnings alone.";

int command_doctor(int argc, char **argv)
{
    bool json = false;
    bool mpi = true;
    if (argc == 2 && strcmp(argv[1], "--variables") == 0) {
        print_variables();
        return EXIT_SUCCESS;
    }
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--json") == 0) {
            json = true;
        } else if (strcmp(argv[i], "--no-mpi") == 0) {
            mpi = false;
        } else if (strcmp(argv[i], "--help") == 0) {
            puts(usage);
            return EXIT_SUCCESS;
        } else {
            fprintf(stderr,
                    "ompi-efa doctor: unexpected argument '%s'. Fix: see 'ompi-efa doctor "
                    "--help'.\n",
                    argv[i]);
            return EXIT_USAGE;
        }
    }
    findings_begin(json);
    if (mpi) {
        check_open_mpi();
    }
    check_selection();
    check_host();
    check_variables();
    check_nics(); /* last, so that nothing forks once memory has been registered */
    return findings_end();
}
