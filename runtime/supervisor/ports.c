/* -p: ports of the space's loopback, on the host's. */
#include <sched.h>
#include <sys/socket.h>
#include <unistd.h>

#include "runtime/base/child.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/text.h"
#include "runtime/host/ports/forward.h"
#include "runtime/host/ports/listen.h"
#include "runtime/supervisor/supervisor.h"
#include "runtime/wire/init.h"

/*
 * G11: nothing in the space may ever hold this socket. Its holders share O_NONBLOCK, and one who
 * cleared that would make the supervisor wait. A child makes it, since joining is for good.
 */
int ports_send_socket(void *context, int family, int channel)
{
    struct supervisor *supervisor = context;
    supervisor->last_busy = monotonic_ms();
    pid_t maker = child_fork(0);
    if (maker == 0) {
        bool joined = setns(supervisor->outer.namespace, CLONE_NEWUSER) == 0 &&
                      setns(supervisor->network.space_namespace, CLONE_NEWNET) == 0;
        int fresh = joined ? socket(family, SOCK_STREAM, 0) : -1;
        if (fresh >= 0 && set_nonblocking(channel) == 0)
            message_send(channel, JOB_STARTED, NULL, 0, &fresh, 1);
        _exit(0);
    }
    return maker < 0 || child_wait(maker) < 0
               ? fail_errno(ERR_CONNECT_FAILED, "cannot make a socket in the space")
               : 0;
}

int ports_publish(struct supervisor *supervisor)
{
    const struct space_spec *spec = &supervisor->space->spec;
    supervisor->forwards = allocate(spec->port_count + 1, sizeof(struct forward *));
    for (size_t i = 0; i < spec->port_count; i++) {
        struct forward_setup setup = {.base = supervisor->base,
                                      .port = (int)spec->ports[i].port,
                                      .ask = ports_send_socket,
                                      .context = supervisor};
        int host_port = (int)spec->ports[i].host_port;
        if ((setup.listener = listen_on_loopback(&host_port)) < 0)
            return fail_hint("Give it a free host port from 1024 up: -p HOSTPORT:%d", setup.port);
        if (!(supervisor->forwards[i] = forward_start(&setup)))
            return -1;
    }
    return 0;
}

bool ports_in_use(const struct supervisor *supervisor)
{
    for (struct forward **forward = supervisor->forwards; forward && *forward; forward++)
        if (forward_open_connections(*forward) > 0)
            return true;
    return false;
}

void ports_close(struct supervisor *supervisor)
{
    for (struct forward **forward = supervisor->forwards; forward && *forward; forward++)
        forward_free(*forward);
}
