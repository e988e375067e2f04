/* Runs a command on a kernel that refuses it something, as a container's seccomp profile would. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/shm.h>
#include <sys/syscall.h>
#include <unistd.h>

static const struct rule {
    const char *name;
    unsigned call;
    unsigned error;    /* 0 kills the process */
    unsigned argument; /* the call is refused only if this argument has all of `flags` */
    unsigned flags;
} rules[] = {
    {"cma", SYS_process_vm_readv, EPERM, 0, 0},
    {"cma", SYS_process_vm_writev, EPERM, 0, 0},
    {"cma-write", SYS_process_vm_writev, EPERM, 0, 0},
    {"huge-pages", SYS_mmap, ENOMEM, 3, MAP_HUGETLB},
    {"huge-pages", SYS_shmget, ENOMEM, 2, SHM_HUGETLB},
    {"membarrier", SYS_membarrier, EPERM, 0, 0},
    {"ptracer", SYS_prctl, 0, 0, PR_SET_PTRACER},
    {"sysv", SYS_shmget, ENOSYS, 0, 0},
    {"userfaultfd", SYS_userfaultfd, EPERM, 0, 0},
};

static int install(const struct rule *rule)
{
    unsigned low_word = offsetof(struct seccomp_data, args) + rule->argument * sizeof(__u64);
    struct sock_filter steps[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, rule->call, 0, 4),
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, low_word),
        BPF_STMT(BPF_ALU | BPF_AND | BPF_K, rule->flags),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, rule->flags, 0, 1),
        BPF_STMT(BPF_RET | BPF_K,
                 rule->error ? SECCOMP_RET_ERRNO | rule->error : SECCOMP_RET_KILL_PROCESS),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof steps / sizeof steps[0], steps};
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) ||
           prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &program);
}

int main(int argc, char **argv)
{
    unsigned installed = 0;
    for (size_t i = 0; argc > 2 && i < sizeof rules / sizeof rules[0]; i++) {
        if (strcmp(argv[1], rules[i].name) != 0) {
            continue;
        }
        if (install(&rules[i]) != 0) {
            perror("deny: cannot install a seccomp filter");
            return EXIT_FAILURE;
        }
        installed++;
    }
    if (installed == 0) {
        fputs(
            "Usage: deny cma|cma-write|huge-pages|membarrier|ptracer|sysv|userfaultfd COMMAND...\n",
            stderr);
        return EXIT_FAILURE;
    }
    execvp(argv[2], argv + 2);
    perror(argv[2]);
    return EXIT_FAILURE;
}
