/* SPDX-License-Identifier: BSD-3-Clause */
/* A registration belongs to the pages that it was made on. */
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "node.h"
#include "suites.h"

enum {
    /* A whole number of pages of any size. */
    PART = 65536,
    PARTS = 3,
    WHOLE = PARTS * PART,
};

/* A node that talks to itself, and a second registration whose middle part gets changed. */
static struct node *node;
static struct ibv_mr *mr;
static uint8_t *pages;

static uint8_t *map(void *address, size_t bytes)
{
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (address ? MAP_FIXED : 0);
    void *memory = mmap(address, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);

    assert_ptr_not_equal(memory, MAP_FAILED);
    return memory;
}

static void open_node(void)
{
    node = node_open("a");
    node_aim(node, node);
}

static void register_pages(uint8_t *memory)
{
    pages = memory;
    mr = ibv_reg_mr(node->pd, pages, WHOLE, NODE_ACCESS);
    assert_non_null(mr);
}

static void prepare(void)
{
    open_node();
    register_pages(map(NULL, WHOLE));
}

static void clear_up(void)
{
    assert_int_equal(ibv_dereg_mr(mr), 0);
    assert_int_equal(munmap(pages, WHOLE), 0);
}

static void skip_unless_pinning_works(void)
{
    prepare();
    clear_up();
    if (softefa()->counts(NULL).pinned == 0) {
        skip();
    }
}

static struct ibv_sge part(size_t index)
{
    return (struct ibv_sge){(uintptr_t)pages + index * PART, 100, mr->lkey};
}

static void read_part(size_t index)
{
    post_read(node, node_sge(node, 0, PART), mr->rkey, pages + index * PART);
    expect(node, STATUS_OK);
}

static void read_after_unmap(void)
{
    prepare();
    assert_int_equal(munmap(pages + PART, PART), 0);
    map(pages + PART, PART);
    read_part(1);
}

static void send_after_map_over(void)
{
    prepare();
    map(pages + PART, PART);
    post_send(node, 0, part(1));
    softefa()->drain();
}

static void receive_after_discard(void)
{
    prepare();
    post_receive(node, 0, part(1));
    assert_int_equal(madvise(pages + PART, PART, MADV_DONTNEED), 0);
    post_send(node, 0, node_sge(node, 0, 8));
    softefa()->drain();
}

static void write_after_move(void)
{
    prepare();
    uint8_t *target = map(NULL, WHOLE);
    assert_ptr_equal(mremap(pages, WHOLE, WHOLE, MREMAP_MAYMOVE | MREMAP_FIXED, target), target);
    map(pages, WHOLE);
    post_write(node, node_sge(node, 0, 8), mr->rkey, pages, NULL);
    softefa()->drain();
}

static void read_after_the_heap_shrank(void)
{
    open_node();
    uint8_t *heap = sbrk(WHOLE + PART);
    register_pages(heap + -(uintptr_t)heap % PART);
    sbrk(-2 * (intptr_t)PART);
    sbrk(2 * (intptr_t)PART);
    read_part(2);
}

static void every_loss_of_pages_is_caught(void **state)
{
    (void)state;
    skip_unless_pinning_works();
    expect_abort(read_after_unmap, "was unmapped or mapped over after it was registered");
    expect_abort(send_after_map_over, "was unmapped or mapped over after it was registered");
    expect_abort(receive_after_discard, "was discarded after it was registered");
    expect_abort(write_after_move, "was moved after it was registered");
    expect_abort(read_after_the_heap_shrank, "stale registration");
}

static void the_remaining_pages_and_a_new_registration_work(void **state)
{
    (void)state;
    prepare();
    for (int round = 0; round < 200; round++) {
        map(pages + PART, PART);
        read_part(0);
        read_part(2);
        struct ibv_mr *stale = mr;
        register_pages(pages);
        assert_int_equal(ibv_dereg_mr(stale), 0);
        pages[PART] = (uint8_t)round;
        read_part(1);
        assert_int_equal(node->memory[0], round);
    }
    clear_up();
}

static void a_partly_registered_mapping_can_still_move(void **state)
{
    (void)state;
    size_t bytes = 2 * (size_t)WHOLE;
    open_node();
    uint8_t *memory = map(NULL, bytes);
    uint8_t *target = map(NULL, 2 * bytes);

    register_pages(memory + PART);
    assert_int_equal(ibv_dereg_mr(mr), 0);
    assert_ptr_equal(mremap(memory, bytes, 2 * bytes, MREMAP_MAYMOVE | MREMAP_FIXED, target),
                     target);
    assert_int_equal(munmap(target, 2 * bytes), 0);
}

static void a_child_cannot_take_its_parents_pages(void **state)
{
    (void)state;
    int status;

    prepare();
    pid_t child = fork();
    if (child == 0) {
        _exit(munmap(pages, WHOLE));
    }
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
    pages[PART] = 7;
    read_part(1);
    assert_int_equal(node->memory[0], 7);
    clear_up();
}

static void the_knob_turns_it_off(void **state)
{
    (void)state;
    softefa()->set_knobs((struct softefa_knobs){.manual = true, .no_pinning = true});
    read_after_unmap();
    assert_int_equal(softefa()->counts(NULL).pinned, 0);
    clear_up();
}

/* Aborts at the end, which is how its messages get checked. */
static void register_twice_without_userfaultfd(void)
{
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_userfaultfd, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | EPERM),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {sizeof(rules) / sizeof(rules[0]), rules};

    assert_int_equal(prctl(PR_SET_NO_NEW_PRIVS, 1L, 0L, 0L, 0L), 0);
    assert_int_equal(prctl(PR_SET_SECCOMP, (long)SECCOMP_MODE_FILTER, &filter), 0);
    open_node();
    off_t said = lseek(STDERR_FILENO, 0, SEEK_CUR);
    register_pages(map(NULL, WHOLE));
    read_part(1);
    if (lseek(STDERR_FILENO, 0, SEEK_CUR) == said && softefa()->counts(NULL).pinned == 0) {
        fputs("and only once", stderr);
        abort();
    }
}

static void a_refusing_kernel_is_reported_once(void **state)
{
    (void)state;
    expect_abort(register_twice_without_userfaultfd, "pinning is not checked for any memory");
    expect_abort(register_twice_without_userfaultfd, "and only once");
}

int run_pinning_tests(void)
{
    const struct CMUnitTest pinning[] = {
        NODE_TEST(every_loss_of_pages_is_caught),
        NODE_TEST(the_remaining_pages_and_a_new_registration_work),
        NODE_TEST(a_partly_registered_mapping_can_still_move),
        NODE_TEST(a_child_cannot_take_its_parents_pages),
        NODE_TEST(the_knob_turns_it_off),
        NODE_TEST(a_refusing_kernel_is_reported_once),
    };
    return cmocka_run_group_tests(pinning, NULL, NULL);
}
