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
    const json_t *ports = json_object_get(supervisor->space->record, "publish");
    supervisor->forwards = allocate(json_array_size(ports) + 1, sizeof(struct forward *));
    for (size_t i = 0; i < json_array_size(ports); i++) {
        struct forward_setup setup = {
            .base = supervisor->base, .ask = ask_init, .context = supervisor};
        int host_port;
        if (json_unpack(json_array_get(ports, i), "{s:i, s:i}", "hostPort", &host_port, "port",
                        &setup.port) < 0)
            return fail(ERR_SPACE_RECORD_DAMAGED, "the record of %s has a broken -p",
                        supervisor->space->id);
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
