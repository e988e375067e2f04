/* Finding other programs, and running them for a limited time. */
#ifndef TOOLS_PROCESS_H
#define TOOLS_PROCESS_H

#include <stdbool.h>

struct outcome {
    char *output; /* both streams; the caller frees it */
    int status;   /* as a shell would give it */
    bool timed_out;
    double seconds;
};

/* `argv[0]` is a path. */
struct outcome process_run(const char *const argv[], unsigned timeout_seconds);
/*
 * A signal to end that comes during a run stops that program, is told of here, and then ends us.
 * One that comes between runs waits for the next.
 */
void process_on_interrupt(void (*handler)(const char *output));

/* Each of these gives a path that the caller frees. The first gives NULL if there is none. */
char *program_on_path(const char *name);
char *program_self(void);
/* One of ours, by its place in the build tree: there if this command is, or else as installed. */
char *program_of_ours(const char *in_build_tree);

#endif
