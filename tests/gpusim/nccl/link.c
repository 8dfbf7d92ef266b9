#include "nccl/link.h"

#include "core/fault.h"

#include <errno.h>
#include <poll.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <time.h>
#include <unistd.h>

enum { DEFAULT_PATIENCE_MS = 30000, RETRY_MS = 2 };

static int patience_ms(void) {
    const char *setting = getenv("GPUSIM_NCCL_WAIT_MS");
    long value = setting ? strtol(setting, NULL, 10) : 0;
    return value > 0 && value <= INT_MAX ? (int)value : DEFAULT_PATIENCE_MS;
}

static PRINTF_LIKE(2, 3) bool refuse(struct link *link, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(link->problem, sizeof link->problem, format, arguments);
    va_end(arguments);
    return false;
}

/* ---- Bytes -------------------------------------------------------------------------------- */

static bool becomes_ready(int socket, short event) {
    int ready;
    do
        ready = poll(&(struct pollfd){socket, event}, 1, patience_ms());
    while (ready < 0 && errno == EINTR);
    return ready > 0;
}

/* Sends or receives all of it, as `event` says. */
static bool move(struct link *link, int socket, int rank, short event, void *bytes, size_t size) {
    for (size_t done = 0; done < size;) {
        if (!becomes_ready(socket, event))
            return refuse(link, "rank %d has not come in %d ms", rank, patience_ms());
        char *rest = (char *)bytes + done;
        ssize_t moved = event == POLLIN
                            ? recv(socket, rest, size - done, MSG_DONTWAIT)
                            : send(socket, rest, size - done, MSG_DONTWAIT | MSG_NOSIGNAL);
        if (moved > 0)
            done += (size_t)moved;
        else if (moved == 0 || (errno != EAGAIN && errno != EINTR))
            return refuse(link, "rank %d has gone", rank);
    }
    return true;
}

static bool relay(struct link *link, char *all, size_t size) {
    size_t total = size * (size_t)link->count;
    if (link->rank)
        return move(link, link->sockets[0], 0, POLLOUT, all + size * (size_t)link->rank, size) &&
               move(link, link->sockets[0], 0, POLLIN, all, total);
    for (int rank = 1; rank < link->count; rank++)
        if (!move(link, link->sockets[rank], rank, POLLIN, all + size * (size_t)rank, size))
            return false;
    for (int rank = 1; rank < link->count; rank++)
        if (!move(link, link->sockets[rank], rank, POLLOUT, all, total))
            return false;
    return true;
}

/* After a failure the ranks are out of step for good, and none should wait for this one. */
bool link_share(struct link *link, void *all, size_t size) {
    if (relay(link, all, size))
        return true;
    for (int rank = 0; rank < link->count; rank++)
        if (link->sockets[rank] >= 0)
            (void)shutdown(link->sockets[rank], SHUT_RDWR);
    return false;
}

/* ---- Connecting --------------------------------------------------------------------------- */

void link_make_id(ncclUniqueId *id) {
    static atomic_uint serial;
    struct timespec now = {0};
    (void)clock_gettime(CLOCK_REALTIME, &now);
    *id = (ncclUniqueId){0};
    snprintf(id->internal, sizeof id->internal, "gpusim-nccl-%ld-%u-%ld", (long)getpid(), serial++,
             now.tv_nsec);
}

static int new_socket(void) {
    return socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
}

static bool greet(struct link *link, int socket) {
    int claim[2] = {0}; /* its rank, and the count that it was given */
    if (!move(link, socket, -1, POLLIN, claim, sizeof claim))
        return refuse(link, "a rank has gone without a word");
    if (claim[1] != link->count)
        return refuse(link, "rank %d counts %d ranks, and rank 0 counts %d", claim[0], claim[1],
                      link->count);
    if (link->sockets[claim[0]] >= 0)
        return refuse(link, "rank %d has come twice", claim[0]);
    link->sockets[claim[0]] = socket;
    return true;
}

static bool welcome(struct link *link, const struct sockaddr_un *address) {
    int door = link->sockets[0] = new_socket();
    if (door < 0 || bind(door, (const struct sockaddr *)address, sizeof *address) ||
        listen(door, link->count))
        return refuse(link, "rank 0 cannot listen: %s", strerror(errno));
    for (int come = 1; come < link->count; come++) {
        int socket = becomes_ready(door, POLLIN) ? accept4(door, NULL, NULL, SOCK_CLOEXEC) : -1;
        if (socket < 0)
            return refuse(link, "only %d of %d ranks have come in %d ms", come, link->count,
                          patience_ms());
        if (!greet(link, socket)) {
            (void)close(socket);
            return false;
        }
    }
    return true;
}

static bool call_on(struct link *link, const struct sockaddr_un *address) {
    int socket = link->sockets[0] = new_socket();
    if (socket < 0)
        return refuse(link, "there is no socket to be had: %s", strerror(errno));
    for (int waited = 0; connect(socket, (const struct sockaddr *)address, sizeof *address);
         waited += RETRY_MS) {
        if (waited >= patience_ms())
            return refuse(link, "rank 0 has not come in %d ms", patience_ms());
        (void)poll(NULL, 0, RETRY_MS);
    }
    int claim[] = {link->rank, link->count};
    return move(link, socket, 0, POLLOUT, claim, sizeof claim);
}

bool link_open(struct link *link, const ncclUniqueId *id, int rank, int count) {
    *link = (struct link){rank, count, malloc((size_t)count * sizeof(int))};
    if (!link->sockets)
        return refuse(link, "out of host memory");
    for (int i = 0; i < count; i++)
        link->sockets[i] = -1;
    struct sockaddr_un address = {AF_UNIX};
    memcpy(address.sun_path + 1, id->internal, sizeof address.sun_path - 1);
    return rank ? call_on(link, &address) : welcome(link, &address);
}

void link_close(struct link *link) {
    for (int rank = 0; link->sockets && rank < link->count; rank++)
        if (link->sockets[rank] >= 0)
            (void)close(link->sockets[rank]);
    free(link->sockets);
    link->sockets = NULL;
}
