#include "runtime/host/ports/listen.h"

#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define STREAM (SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC)

int listen_on_loopback(int *port)
{
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)*port),
                                  .sin_addr.s_addr = htonl(INADDR_LOOPBACK)};
    socklen_t size = sizeof address;
    const int on = 1;
    scoped_fd listener = socket(AF_INET, STREAM, 0);
    /* Accepted sockets inherit TCP_NODELAY. */
    if (listener < 0 || setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &on, sizeof on) < 0 ||
        setsockopt(listener, IPPROTO_TCP, TCP_NODELAY, &on, sizeof on) < 0 ||
        bind(listener, (struct sockaddr *)&address, size) < 0 || listen(listener, SOMAXCONN) < 0 ||
        getsockname(listener, (struct sockaddr *)&address, &size) < 0) {
        error_set_errno(ERR_LISTEN_FAILED, "cannot listen on 127.0.0.1:%d", *port);
        return fail_hint("Choose another host port from 1024 up, or 0 for any free one.");
    }
    *port = ntohs(address.sin_port);
    return fd_take(&listener);
}

static bool is_abandoned(const struct sockaddr_un *address)
{
    struct stat status;
    scoped_fd trial = socket(AF_UNIX, STREAM, 0);
    return lstat(address->sun_path, &status) == 0 && S_ISSOCK(status.st_mode) &&
           connect(trial, (const struct sockaddr *)address, sizeof *address) < 0 &&
           errno == ECONNREFUSED;
}

int listen_on_path(const char *path)
{
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (!*path || !text_put(address.sun_path, sizeof address.sun_path, "%s", path))
        return fail(ERR_LISTEN_FAILED, "a socket's path must have 1 to %zu bytes: \"%s\"",
                    sizeof address.sun_path - 1, path);
    if (is_abandoned(&address))
        unlink(path);
    /* bind() gives the file the socket's own mode, so it is never open to others. */
    scoped_fd listener = socket(AF_UNIX, STREAM, 0);
    if (listener < 0 || fchmod(listener, 0600) < 0 ||
        bind(listener, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(listener, SOMAXCONN) < 0) {
        error_set_errno(ERR_LISTEN_FAILED, "cannot listen on %s", path);
        return fail_hint("Choose a path that is not in use, in a folder that you may write.");
    }
    return fd_take(&listener);
}
