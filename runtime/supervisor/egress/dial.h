/* Connects to the first of some addresses that answers. It resolves nothing and checks nothing. */
#pragma once

#include <event2/event.h>

#include "runtime/supervisor/egress/lookup.h"

#define DIAL_TIMEOUT_MS 15000
#define DIAL_MAX_ATTEMPTS 3 /* at one time */

/* Takes over the non-blocking socket; or gets -1 and an error's name. It may free the caller. */
typedef void connected_callback(void *context, int socket, const char *failure);

/* Calls `done` once, later, unless freed before. The caller frees it in either case. */
struct dial *dial_start(struct event_base *base, const struct answer *answer, uint16_t port,
                        bool ipv4_first, connected_callback *done, void *context);
void dial_free(struct dial *dial);

/* "ECONNREFUSED" */
const char *errno_name(int error);
