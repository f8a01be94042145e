/* The unconfined side of `dispatch` and `forward --http`: see gatekeeper/dispatcher/protocol.h. */
#pragma once

#include "gatekeeper/dispatcher/protocol.h"
#include "runtime/host/store/store.h"

struct dispatch_host {
    const struct store *store;
    const struct dispatch_setup *setup;
    int listener;
    const char *url; /* announced once the dispatcher is confined and verified */
    void (*announce)(const char *url);
    int inside_port;  /* the one port that it may reach */
    int until_hangup; /* a descriptor whose end ends the service, or -1 */
};

/* Serves until SIGINT, SIGTERM or SIGHUP. */
int dispatch_host_serve(const struct dispatch_host *host);
