/* TLS for the corridor's https:// requests, since the corridor has none. */
#pragma once

#include <event2/event.h>

#include "gatekeeper/protocol.h"

/* Takes over both sockets, and carries bytes between them until either ends. */
void encrypt_start(struct event_base *base, const struct window_encrypt *order, int plain,
                   int upstream);
