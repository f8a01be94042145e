#include "runtime/client/ports/forward.h"

#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/ports/dispatcher.h"
#include "runtime/client/ports/service.h"
#include "runtime/host/ports/forward.h"
#include "runtime/host/ports/listen.h"
#include "runtime/host/rpc/request.h"

struct dialler {
    const struct space *space;
    int busy;     /* the supervisor counts the space as in use while a dial's connection is open */
    bool failing; /* one notice for a run of failures */
};

static int ask(void *context, int family, int channel)
{
    struct dialler *dialler = context;
    if (dialler->busy < 0 && (dialler->busy = supervisor_connect(dialler->space)) < 0)
        return -1;
    return supervisor_ask_socket(dialler->busy, family, channel);
}

static void on_dialled(void *context, bool failed)
{
    struct dialler *dialler = context;
    if (failed && !dialler->failing)
        notice("%s", last_error()->message);
    dialler->failing = failed;
}

static void on_idle(void *context)
{
    fd_close(&((struct dialler *)context)->busy);
}

static void on_end(evutil_socket_t fd, short events, void *base)
{
    (void)fd, (void)events;
    event_base_loopbreak(base);
}

static int serve_raw(const struct space *space, const struct forward_options *options,
                     int *listener, int connection)
{
    scoped_free char *url = text_format("http://127.0.0.1:%d", options->host_port);
    scoped_fd signals = service_catch_signals();
    if (signals >= 0)
        options->announce(url);
    if (signals < 0)
        return -1;
    struct event_base *base = event_base_new();
    if (!base)
        return fail_errno(ERR_INTERNAL_ERROR, "cannot make an event loop");
    struct dialler dialler = {.space = space, .busy = -1};
    struct forward *forward = forward_start(&(struct forward_setup){.base = base,
                                                                    .listener = fd_take(listener),
                                                                    .port = options->port,
                                                                    .ask = ask,
                                                                    .dialled = on_dialled,
                                                                    .idle = on_idle,
                                                                    .context = &dialler});
    event_base_once(base, signals, EV_READ, on_end, base, NULL);
    event_base_once(base, connection, EV_READ, on_end, base, NULL);
    event_base_dispatch(base);
    forward_free(forward);
    on_idle(&dialler);
    event_base_free(base);
    return 0;
}

static int serve_http(const struct space *space, const struct forward_options *options,
                      int listener, int connection)
{
    struct dispatch_setup setup = {.preview_port = (uint16_t)options->host_port};
    memcpy(setup.preview_id, space->id, sizeof setup.preview_id);
    scoped_free char *url = text_format("http://%s.localhost:%d", space->id, options->host_port);
    return dispatch_host_serve(&(struct dispatch_host){.store = space->store,
                                                       .setup = &setup,
                                                       .listener = listener,
                                                       .url = url,
                                                       .announce = options->announce,
                                                       .inside_port = options->port,
                                                       .until_hangup = connection});
}

static int listen_for(struct forward_options *options)
{
    if (options->host_port == SAME_PORT) {
        options->host_port = options->port;
        int listener = listen_on_loopback(&options->host_port);
        if (listener >= 0)
            return listener;
        options->host_port = 0;
    }
    return listen_on_loopback(&options->host_port);
}

int forward_serve(const struct space *space, const struct forward_options *options)
{
    struct forward_options chosen = *options;
    scoped_fd connection = supervisor_connect(space); /* ends when the space does */
    if (connection < 0)
        return -1;
    scoped_fd listener = listen_for(&chosen);
    if (listener < 0)
        return -1;
    service_prepare();
    return chosen.http ? serve_http(space, &chosen, listener, connection)
                       : serve_raw(space, &chosen, &listener, connection);
}
