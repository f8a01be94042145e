/* -p: ports of the space's loopback, on the host's. */
#include "runtime/base/clock.h"
#include "runtime/base/text.h"
#include "runtime/host/ports/forward.h"
#include "runtime/host/ports/listen.h"
#include "runtime/supervisor/supervisor.h"
#include "runtime/wire/init.h"

static int ask_init(void *context, int family, int channel)
{
    struct supervisor *supervisor = context;
    supervisor->last_busy = monotonic_ms();
    return init_tell(&supervisor->init, INIT_SOCKET, family, &channel, 1);
}

int ports_publish(struct supervisor *supervisor)
{
    const struct space_spec *spec = &supervisor->space->spec;
    supervisor->forwards = allocate(spec->port_count + 1, sizeof(struct forward *));
    for (size_t i = 0; i < spec->port_count; i++) {
        struct forward_setup setup = {.base = supervisor->base,
                                      .port = (int)spec->ports[i].port,
                                      .ask = ask_init,
                                      .context = supervisor};
        int host_port = (int)spec->ports[i].host_port;
        if ((setup.listener = listen_on_loopback(&host_port)) < 0 ||
            !(supervisor->forwards[i] = forward_start(&setup)))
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
