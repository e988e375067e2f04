/* SPDX-License-Identifier: BSD-3-Clause */
#include "opal/mca/common/efa/why/mail.h"

#include "core/util/clock.h"
#include "opal/mca/common/efa/common_efa_internal.h"
#include "opal/mca/common/efa/why/builder.h"
#include "opal/mca/common/efa/why/local.h"

#include <errno.h>
#include <inttypes.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

/* The device wakes nobody, so we poll it this often for a rank that does not. */
#define IDLE_TICK_US 500000
/* The same for a while after sending a datagram, since an answer or a second question may come. */
#define BUSY_TICK_US 4000
#define BUSY_US (3 * EFAC_US_PER_SECOND)
#define READ_TIMEOUT_MS 200
#define LETTER_SIZE_MAX EFAC_DATAGRAM_SIZE_MAX

_Static_assert(sizeof(why_header) + sizeof(why_snapshot) + WHY_ITEMS_MAX * sizeof(why_item) <=
                   LETTER_SIZE_MAX,
               "an answer fits a datagram");

static struct {
    int listener;
    int alarm; /* an eventfd */
    bool has_remote_peers;
    bool has_datagrams;
    unsigned poll_count; /* at the last tick */
    uint64_t tick_at_us;
    uint64_t busy_until_us;
} mail;

/* Whichever thread polls the device adds to the box. */
static pthread_mutex_t box_lock = PTHREAD_MUTEX_INITIALIZER;
static efac_list box[WHY_LETTER_TYPES];
static bool is_open;

/* ---- The box ---- */

static void wake_locked(void)
{
    if (is_open) {
        eventfd_write(mail.alarm, 1);
    }
}

void why_mail_wake(void)
{
    pthread_mutex_lock(&box_lock);
    wake_locked();
    pthread_mutex_unlock(&box_lock);
}

static void deliver(why_header header, const void *body, size_t size, int connection)
{
    pthread_mutex_lock(&box_lock);
    if (is_open) {
        why_letter *letter = efac_alloc_zeroed(sizeof *letter + size);
        *letter = (why_letter){.connection = connection, .size = size, .header = header};
        memcpy(letter->body, size ? body : "", size);
        efac_list_append(&box[header.type], &letter->link);
    }
    wake_locked();
    pthread_mutex_unlock(&box_lock);
}

static void deliver_from_rank(const uint8_t *bytes, size_t size)
{
    why_header header;
    if (size >= sizeof header) {
        memcpy(&header, bytes, sizeof header);
        if (header.type < WHY_RECEIPT && header.rank < opal_common_efa_job_size()) {
            deliver(header, bytes + sizeof header, size - sizeof header, -1);
        }
    }
}

void why_mail_take_datagram(uint64_t name, const void *bytes, size_t size)
{
    if (why_world_rank(name) >= 0) {
        deliver_from_rank(bytes, size);
    }
}

bool why_mail_has(why_letter_type type)
{
    pthread_mutex_lock(&box_lock);
    bool has = !efac_list_empty(&box[type]);
    pthread_mutex_unlock(&box_lock);
    return has;
}

why_letter *why_mail_take(why_letter_type type)
{
    pthread_mutex_lock(&box_lock);
    efac_list *link = efac_list_empty(&box[type]) ? NULL : efac_list_pop(&box[type]);
    pthread_mutex_unlock(&box_lock);
    return link ? EFAC_CONTAINER(link, why_letter, link) : NULL;
}

void why_mail_discard(why_letter_type type)
{
    for (why_letter *letter; (letter = why_mail_take(type)); free(letter)) {
        if (letter->connection >= 0) {
            close(letter->connection);
        }
    }
}

/* ---- Sockets ---- */

static void name_socket(char *name, const efac_address *address)
{
    snprintf(name, WHY_SOCKET_NAME_SIZE, WHY_SOCKET_PREFIX "%" PRIu32 "/%" PRIu32 "/%" PRIx64,
             (uint32_t)(address->name >> 32), (uint32_t)address->name, address->incarnation);
}

/* A rank closes the connection after its letter, and the command its sending half. */
static void read_connection(int connection)
{
    uint8_t bytes[LETTER_SIZE_MAX];
    why_set_timeout(connection, READ_TIMEOUT_MS);
    ssize_t size = recv(connection, bytes, sizeof bytes, MSG_WAITALL);
    if (size == 1 && send(connection, bytes, 1, MSG_NOSIGNAL) == 1) {
        deliver((why_header){.type = WHY_COMMAND, .serial = bytes[0]}, NULL, 0, connection);
        return;
    }
    deliver_from_rank(bytes, size > 0 ? (size_t)size : 0);
    close(connection);
}

/* Takes one, so that a stream of connections cannot keep the thread from its other work. */
static void accept_connection(void)
{
    struct ucred other;
    int connection = accept4(mail.listener, NULL, NULL, SOCK_CLOEXEC);
    if (connection < 0 && errno != EAGAIN) {
        poll(NULL, 0, READ_TIMEOUT_MS); /* out of descriptors, and the listener stays readable */
    } else if (connection >= 0 && why_is_own(connection, &other)) {
        read_connection(connection);
    } else if (connection >= 0) {
        close(connection);
    }
}

/* The `shutdown` ends the letter even if a child was forked meanwhile. */
static bool send_locally(const efac_address *to, const void *bytes, size_t size)
{
    char name[WHY_SOCKET_NAME_SIZE];
    struct ucred listener;
    name_socket(name, to);
    int connection = why_connect(name, &listener);
    if (connection < 0) {
        return false;
    }
    bool sent = send(connection, bytes, size, MSG_NOSIGNAL) == (ssize_t)size;
    shutdown(connection, SHUT_WR);
    close(connection);
    return sent;
}

/* ---- Datagrams ---- */

static void note_receipt(uint64_t name, int status)
{
    if (status != 0) {
        deliver((why_header){WHY_RECEIPT, (uint32_t)name, (uint32_t)-status, 0}, NULL, 0, -1);
    }
}

void why_mail_expect(uint64_t for_us)
{
    mail.tick_at_us = 0;
    mail.busy_until_us = efac_now_us() + for_us;
}

static bool send_remotely(const efac_address *to, unsigned rail, const void *bytes, size_t size)
{
    efac_guest_enter(opal_common_efa_endpoint);
    bool queued = efac_send_datagram(opal_common_efa_endpoint, to, rail, bytes, size);
    efac_guest_leave(opal_common_efa_endpoint);
    mail.has_datagrams |= queued;
    why_mail_expect(BUSY_US);
    return queued;
}

/* A rank that polls by itself is left alone. */
static void tick(void)
{
    unsigned poll_count = efac_poll_count(opal_common_efa_endpoint);
    bool polls = poll_count == mail.poll_count;
    if (polls || mail.has_datagrams) {
        efac_guest_enter(opal_common_efa_endpoint);
        mail.has_datagrams = efac_serve_datagrams(opal_common_efa_endpoint, polls, note_receipt);
        efac_guest_leave(opal_common_efa_endpoint);
    }
    uint64_t now = efac_now_us();
    mail.poll_count = poll_count;
    mail.tick_at_us = now < mail.busy_until_us                      ? now + BUSY_TICK_US
                      : mail.has_remote_peers || mail.has_datagrams ? now + IDLE_TICK_US
                                                                    : UINT64_MAX;
}

bool why_mail_is_sent(void)
{
    return !mail.has_datagrams;
}

/* ---- Both ---- */

static bool is_local(const efac_address *address)
{
    return address->node == efac_own_address(opal_common_efa_endpoint)->node;
}

bool why_mail_is_local(uint32_t rank)
{
    efac_whole_address address;
    return opal_common_efa_published_address(rank, &address) && is_local(&address.first);
}

bool why_mail_send(uint32_t rank, why_header header, const void *body, size_t size)
{
    uint8_t bytes[LETTER_SIZE_MAX];
    header.rank = OPAL_PROC_MY_NAME.vpid;
    memcpy(bytes, &header, sizeof header);
    memcpy(bytes + sizeof header, size ? body : "", size);
    size += sizeof header;
    if (rank == header.rank) {
        deliver_from_rank(bytes, size);
        return true;
    }
    efac_whole_address to;
    if (!opal_common_efa_published_address(rank, &to)) {
        return false;
    }
    return is_local(&to.first) ? send_locally(&to.first, bytes, size)
                               : send_remotely(&to.first, header.rail, bytes, size);
}

void why_mail_wait(uint64_t until_us)
{
    uint64_t now = efac_now_us();
    uint64_t end_us = efac_min(until_us, mail.tick_at_us);
    int timeout_ms =
        end_us == UINT64_MAX ? -1 : (int)efac_divide_up(end_us - efac_min(now, end_us), 1000);
    struct pollfd files[] = {{mail.listener, POLLIN, 0}, {mail.alarm, POLLIN, 0}};
    poll(files, EFAC_COUNT_OF(files), timeout_ms);
    if ((files[0].revents | files[1].revents) & POLLNVAL) {
        mail.listener = -1; /* the program has closed descriptors that are not its own */
        poll(NULL, 0, READ_TIMEOUT_MS);
    } else if (files[0].revents) {
        accept_connection();
    }
    if (files[1].revents & POLLIN) {
        eventfd_read(mail.alarm, &(eventfd_t){0});
    }
    if (efac_now_us() >= mail.tick_at_us) {
        tick();
    }
}

bool why_mail_open(bool has_remote_peers)
{
    char name[WHY_SOCKET_NAME_SIZE];
    name_socket(name, efac_own_address(opal_common_efa_endpoint));
    pthread_mutex_lock(&box_lock);
    memset(&mail, 0, sizeof mail);
    mail.has_remote_peers = has_remote_peers;
    mail.tick_at_us = has_remote_peers ? efac_now_us() + IDLE_TICK_US : UINT64_MAX;
    mail.listener = why_listen(name);
    mail.alarm = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK);
    for (unsigned type = 0; type < WHY_LETTER_TYPES; type++) {
        efac_list_init(&box[type]);
    }
    is_open = true;
    pthread_mutex_unlock(&box_lock);
    return mail.listener >= 0 && mail.alarm >= 0;
}

void why_mail_close(void)
{
    pthread_mutex_lock(&box_lock);
    is_open = false;
    pthread_mutex_unlock(&box_lock);
    for (unsigned type = 0; type < WHY_LETTER_TYPES; type++) {
        why_mail_discard(type);
    }
    close(mail.listener);
    close(mail.alarm);
}
