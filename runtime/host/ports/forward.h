/* Raw TCP from a listener on the host to a port in a space: `forward`, and the supervisor's -p. */
#pragma once

#include <event2/event.h>

#include "runtime/host/rpc/loopback.h"

#define FORWARD_MAX_CONNECTIONS 256 /* more wait in the listener's queue */

struct forward_setup {
    struct event_base *base; /* its process must ignore SIGPIPE */
    int listener;            /* from listen_on_loopback(); taken over */
    int port;
    socket_asker *ask;
    /* Optional. After a failure, which is the recorded error, the client is reset. */
    void (*dialled)(void *context, bool failed);
    void (*idle)(void *context); /* optional: the last connection has closed */
    void *context;
};

struct forward *forward_start(const struct forward_setup *setup);

/* For the idle timer. */
size_t forward_open_connections(const struct forward *forward);

/* Closes the listener and cuts the connections. Takes NULL. */
void forward_free(struct forward *forward);
