/* Tunnels through the host's parent proxy. Its password stays in the supervisor. */
#pragma once

#include <jansson.h>

#include "policy/parent_proxy.h"
#include "runtime/supervisor/egress/dial.h"

struct parent {
    bool usable;
    enum parent_kind kind;
    struct url url;
    char *userinfo, *credential; /* "user:password" and its Basic form, or NULL */
    char *no_proxy;
};

/* NULL when the host has none. `secrets` is from network_read_secrets(). */
struct parent *parent_new(const json_t *secrets);
void parent_free(struct parent *parent);

/* Asks for a tunnel on a socket to the parent, which it takes over. As dial_start() otherwise. */
struct handshake *handshake_start(struct event_base *base, const struct parent *parent, int socket,
                                  const struct target *target, connected_callback *done,
                                  void *context);
void handshake_free(struct handshake *handshake);
