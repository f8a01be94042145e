#include "runtime/untrusted/init/gh_socket.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "policy/layout.h"
#include "runtime/base/child.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define GH_CONNECTIONS 32 /* more wait their turn */

/* A socket, and what has been read from it for the other one. */
struct side {
    int fd;
    bool ended;
    size_t length, sent;
    char bytes[16384];
};

static int listener = -1;
static pid_t relay;
static struct side *pairs[GH_CONNECTIONS]; /* each the client's side, then the window's */
static size_t pair_count;

void gh_socket_open(void)
{
    if (listener >= 0)
        return;
    struct sockaddr_un name = {AF_UNIX, "\0" GH_SOCKET};
    listener = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (bind(listener, (struct sockaddr *)&name,
             offsetof(struct sockaddr_un, sun_path) + sizeof GH_SOCKET) < 0 ||
        listen(listener, SOMAXCONN) < 0)
        fd_close(&listener);
}

static int dial_window(void)
{
    char id[SPACE_ID_LENGTH + 1] = "";
    gethostname(id, sizeof id);
    struct sockaddr_in window = {.sin_family = AF_INET,
                                 .sin_port = htons(WINDOW_PORT),
                                 .sin_addr = {htonl(gatekeeper_address(id))}};
    scoped_fd fd = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    setsockopt(fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    return connect(fd, (struct sockaddr *)&window, sizeof window) == 0 || errno == EINPROGRESS
               ? fd_take(&fd)
               : -1;
}

static void take_client(void)
{
    scoped_fd client = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    int window = client < 0 ? -1 : dial_window();
    if (window < 0)
        return;
    struct side *pair = pairs[pair_count++] = allocate(2, sizeof *pair);
    pair[0].fd = fd_take(&client);
    pair[1].fd = window;
}

static bool wants_bytes(const struct side *side)
{
    return !side->ended && side->length == 0;
}

/* One with nothing to wait for is left out, since poll() would report its hang-up without end. */
static struct pollfd watch_of(const struct side *side, const struct side *other)
{
    short events = (short)((wants_bytes(side) ? POLLIN : 0) | (other->length ? POLLOUT : 0));
    return (struct pollfd){events ? side->fd : -1, events, 0};
}

static size_t watch_all(struct pollfd *watch)
{
    watch[0] = (struct pollfd){pair_count < GH_CONNECTIONS ? listener : -1, POLLIN, 0};
    for (size_t i = 0; i < pair_count; i++) {
        watch[1 + 2 * i] = watch_of(&pairs[i][0], &pairs[i][1]);
        watch[2 + 2 * i] = watch_of(&pairs[i][1], &pairs[i][0]);
    }
    return 1 + 2 * pair_count;
}

/* False once the connection is broken. */
static bool move(struct side *from, const struct side *to)
{
    if (wants_bytes(from)) {
        ssize_t got = read(from->fd, from->bytes, sizeof from->bytes);
        if (got < 0)
            return errno == EAGAIN;
        from->length = (size_t)got;
        if ((from->ended = got == 0))
            return shutdown(to->fd, SHUT_WR) == 0;
    }
    if (from->length == 0)
        return true;
    ssize_t sent = send(to->fd, from->bytes + from->sent, from->length - from->sent, MSG_NOSIGNAL);
    if (sent > 0 && (from->sent += (size_t)sent) == from->length)
        from->sent = from->length = 0;
    return sent >= 0 || errno == EAGAIN;
}

static void serve_ready(const struct pollfd *watch, size_t count)
{
    for (size_t i = count / 2; i-- > 0;) {
        struct side *pair = pairs[i];
        if (!watch[1 + 2 * i].revents && !watch[2 + 2 * i].revents)
            continue;
        if (move(&pair[1], &pair[0]) && move(&pair[0], &pair[1]) &&
            !(pair[0].ended && pair[1].ended))
            continue;
        close(pair[0].fd);
        close(pair[1].fd);
        free(pair);
        pairs[i] = pairs[--pair_count];
    }
    if (watch[0].revents)
        take_client();
}

static void serve_all(void)
{
    for (take_client(); pair_count > 0;) {
        struct pollfd watch[1 + 2 * GH_CONNECTIONS];
        size_t count = watch_all(watch);
        poll(watch, count, -1);
        serve_ready(watch, count);
    }
}

int gh_socket_descriptor(void)
{
    int fd = relay ? -1 : listener;
    /* A fork that failed is tried again after the next event, and not without pause. */
    if (relay < 0)
        relay = 0;
    return fd;
}

pid_t gh_socket_start_relay(void)
{
    relay = child_fork(CHILD_OUTLIVES_US);
    if (relay != 0)
        return relay;
    close_all_but(&listener, 1);
    serve_all();
    _exit(0);
}

void gh_socket_note_exit(pid_t pid)
{
    if (pid == relay)
        relay = 0;
}
