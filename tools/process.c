#include "tools/process.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "core/util/clock.h"
#include "tools/text.h"

enum {
    NAP_US = 5000,
    SECONDS_TO_END_RANKS = 5,
    STATUS_CANNOT_RUN = 127,
    STATUS_SIGNALLED = 128,
    OUTPUT_MAX = 16 << 20
};

static const int interrupts[] = {SIGHUP, SIGINT, SIGTERM};
static volatile sig_atomic_t interrupt;
static void (*last_words)(const char *output);

void process_on_interrupt(void (*handler)(const char *output))
{
    last_words = handler;
}

static void note_interrupt(int number)
{
    interrupt = number;
}

/* One that is ignored, as under nohup, stays so. */
static void handle_interrupts(void (*handler)(int))
{
    for (size_t i = 0; i < EFAC_COUNT_OF(interrupts); i++) {
        if (signal(interrupts[i], handler) == SIG_IGN) {
            signal(interrupts[i], SIG_IGN);
        }
    }
}

static _Noreturn void become(const char *const argv[], int output)
{
    handle_interrupts(SIG_DFL);
    prctl(PR_SET_PDEATHSIG, SIGTERM);
    dup2(open("/dev/null", O_RDONLY | O_CLOEXEC), STDIN_FILENO);
    dup2(output, STDOUT_FILENO);
    dup2(output, STDERR_FILENO);
    execv(argv[0], (char *const *)argv);
    dprintf(STDERR_FILENO, "cannot run %s: %s\n", argv[0], strerror(errno));
    _exit(STATUS_CANNOT_RUN);
}

static bool ends_within(pid_t pid, unsigned seconds, bool interruptible, int *status)
{
    uint64_t deadline = efac_now_us() + seconds * EFAC_US_PER_SECOND;
    while (waitpid(pid, status, WNOHANG) == 0) {
        if (efac_now_us() > deadline || (interruptible && interrupt != 0)) {
            return false;
        }
        usleep(NAP_US);
    }
    return true;
}

/*
 * Unlike a kill, the first signal lets mpirun end its ranks. A second does not, and Ctrl-C has
 * reached it already.
 */
static void stop(pid_t pid, int *status)
{
    if (interrupt == SIGINT && ends_within(pid, SECONDS_TO_END_RANKS, false, status)) {
        return;
    }
    kill(pid, SIGTERM);
    if (!ends_within(pid, SECONDS_TO_END_RANKS, false, status)) {
        kill(pid, SIGKILL);
        ends_within(pid, SECONDS_TO_END_RANKS, false, status);
    }
}

/* Returns false if it had to be stopped. */
static bool await(pid_t pid, unsigned timeout_seconds, int *status)
{
    handle_interrupts(note_interrupt);
    bool ended = ends_within(pid, timeout_seconds, true, status);
    if (!ended) {
        stop(pid, status);
    }
    return ended;
}

/* Neither a further signal nor the end of whoever reads our output may cut the last words short. */
static void end_if_interrupted(const char *output)
{
    if (last_words == NULL) {
        handle_interrupts(SIG_DFL);
    }
    if (interrupt == 0) {
        return;
    }
    if (last_words != NULL) {
        signal(SIGPIPE, SIG_IGN);
        last_words(output);
        handle_interrupts(SIG_DFL);
    }
    raise(interrupt);
}

static char *read_text(int file)
{
    size_t size = efac_min((size_t)lseek(file, 0, SEEK_END), OUTPUT_MAX);
    char *text = text_format("%*s", (int)size, "");
    ssize_t length = pread(file, text, size, 0);
    for (ssize_t i = 0; i < length; i++) {
        if (text[i] == '\0') {
            text[i] = ' ';
        }
    }
    return text;
}

/* The output goes to a file, since a daemon that mpirun leaves behind would keep a pipe open. */
struct outcome process_run(const char *const argv[], unsigned timeout_seconds)
{
    struct outcome outcome = {.status = STATUS_CANNOT_RUN};
    uint64_t start = efac_now_us();
    end_if_interrupted("");
    signal(SIGCHLD, SIG_DFL); /* if it was inherited as ignored, there would be no status */
    int output = memfd_create("output", MFD_CLOEXEC);
    pid_t pid = output >= 0 && fcntl(output, F_SETFL, O_APPEND) == 0 ? fork() : -1;
    if (pid == 0) {
        become(argv, output);
    }
    if (pid < 0) {
        outcome.output = text_format("cannot run %s: %s\n", argv[0], strerror(errno));
    } else {
        int status = SIGKILL;
        outcome.timed_out = !await(pid, timeout_seconds, &status);
        outcome.status =
            WIFEXITED(status) ? WEXITSTATUS(status) : STATUS_SIGNALLED + WTERMSIG(status);
        outcome.output = read_text(output);
        end_if_interrupted(outcome.output);
    }
    if (output >= 0) {
        close(output);
    }
    outcome.seconds = (double)(efac_now_us() - start) / EFAC_US_PER_SECOND;
    return outcome;
}

char *program_on_path(const char *name)
{
    for (const char *entry = getenv("PATH"); entry != NULL;) {
        int length = (int)strcspn(entry, ":");
        char *path = text_format("%.*s%s/%s", length, entry, length > 0 ? "" : ".", name);
        struct stat file;
        if (stat(path, &file) == 0 && S_ISREG(file.st_mode) && access(path, X_OK) == 0) {
            return path;
        }
        free(path);
        entry = entry[length] == ':' ? entry + length + 1 : NULL;
    }
    return NULL;
}

char *program_self(void)
{
    char *path = realpath("/proc/self/exe", NULL);
    return path != NULL ? path : text_format("%s", BIN_DIR "/ompi-efa");
}

char *program_of_ours(const char *in_build_tree)
{
    char *self = program_self();
    const char *place = "/tools/ompi-efa";
    int tree = (int)strlen(self) - (int)strlen(place);
    char *path = NULL;
    if (tree >= 0 && strcmp(self + tree, place) == 0) {
        path = text_format("%.*s/%s", tree, self, in_build_tree);
    }
    free(self);
    if (path != NULL && access(path, X_OK) == 0) {
        return path;
    }
    free(path);
    return text_format("%s/%s", LIBEXEC_DIR, basename(in_build_tree));
}
