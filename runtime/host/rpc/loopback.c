#include "runtime/host/rpc/loopback.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <poll.h>

#include "runtime/base/confined.h"
#include "runtime/base/error.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/wire/init.h"

#define ANSWER_MS 10000
#define HANDSHAKE_MS 10

static bool has_option(int fd, int name, int wanted)
{
    int value;
    return getsockopt(fd, SOL_SOCKET, name, &value, &(socklen_t){sizeof value}) == 0 &&
           value == wanted;
}

static int ask_for_socket(struct loopback_dial *dial, int family)
{
    int ends[2];
    confined_close(&dial->fd);
    if (channel_pair(ends) < 0)
        return fail_errno(ERR_CONNECT_FAILED, "cannot make a channel");
    scoped_fd theirs = ends[1];
    dial->family = family;
    dial->fd = ends[0];
    dial->timeout_ms = ANSWER_MS;
    int asked = dial->ask(dial->context, family, theirs);
    dial->events = POLLIN;
    return asked;
}

int loopback_begin_at(struct loopback_dial *dial, socket_asker *ask, void *context,
                      const struct address *only, int port)
{
    *dial = (struct loopback_dial){
        .ask = ask, .context = context, .port = port, .only = only, .fd = -1};
    return ask_for_socket(dial, only && !address_is_ipv4(only) ? AF_INET6 : AF_INET);
}

int loopback_begin(struct loopback_dial *dial, socket_asker *ask, void *context, int port)
{
    return loopback_begin_at(dial, ask, context, NULL, port);
}

/* IPv6 is tried only after a refusal, which then stays the cause. */
static int give_up(const struct loopback_dial *dial, int cause)
{
    errno = dial->family == AF_INET6 ? ECONNREFUSED : cause;
    error_set_errno(ERR_CONNECT_FAILED, "cannot connect to port %d in the space", dial->port);
    return fail_hint("Start the server inside first, listening on 127.0.0.1:%d.", dial->port);
}

static int after_failure(struct loopback_dial *dial, int cause)
{
    bool goes_on = !dial->only && cause == ECONNREFUSED && dial->family == AF_INET &&
                   ask_for_socket(dial, AF_INET6) == 0;
    return goes_on ? 0 : give_up(dial, cause);
}

static int start_connecting(struct loopback_dial *dial)
{
    struct address usual;
    address_parse(dial->family == AF_INET ? "127.0.0.1" : "::1", &usual);
    struct sockaddr_storage to;
    socklen_t length = address_to_socket(dial->only ?: &usual, (uint16_t)dial->port, &to);
    dial->events = POLLOUT;
    dial->timeout_ms = HANDSHAKE_MS;
    setsockopt(dial->fd, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
    int result = connect(dial->fd, (struct sockaddr *)&to, length);
    return result == 0 || errno == EINPROGRESS ? 0 : after_failure(dial, errno);
}

static int take_socket(struct loopback_dial *dial, bool ready)
{
    struct message answer;
    struct job_failure failure;
    scoped_confined_fd given = -1;
    if (!ready || confined_receive(dial->fd, &answer, &failure, sizeof failure, &given) <= 0 ||
        !has_option(given, SO_DOMAIN, dial->family) ||
        !has_option(given, SO_PROTOCOL, IPPROTO_TCP) || set_nonblocking(given) < 0)
        return dial->family == AF_INET ? fail(ERR_CONNECT_FAILED, "the space gave no socket")
                                       : give_up(dial, 0);
    confined_close(&dial->fd);
    dial->fd = fd_take(&given);
    return start_connecting(dial);
}

int loopback_step(struct loopback_dial *dial, bool ready)
{
    if (dial->events == POLLIN)
        return take_socket(dial, ready);
    /*
     * On the loopback, a refusal or a handshake comes at once. Only a full backlog takes longer,
     * for as long as the agent likes, so such a socket is given back while it is still connecting.
     */
    int cause = 0;
    getsockopt(dial->fd, SOL_SOCKET, SO_ERROR, &cause, &(socklen_t){sizeof cause});
    return cause ? after_failure(dial, cause) : 1;
}
