/* The corridor: tunnels to destinations that the agent picks and the supervisor allows. */
#pragma once

#include "gatekeeper/channel.h"
#include "policy/name.h"

/* Serves until the supervisor closes the channel, and gives the exit status. */
int corridor_serve(int channel);

/* What the corridor's own files share. */

struct corridor {
    struct event_base *base;
    struct http_server *server;
};

/* Takes over an admitted client's socket, and the bytes that it has already sent. */
void tunnel_open(const struct corridor *corridor, enum tunnel_kind kind,
                 const struct target *target, int client, struct buffer early);

/* The hooks for every method but CONNECT. */
void plain_request(struct http_exchange *exchange);
void plain_dial(struct http_exchange *exchange);
void plain_failure(struct http_exchange *exchange, const struct http_failure *failure);
void plain_end(struct http_exchange *exchange);

void corridor_ask(struct claim *claim, enum tunnel_kind kind, const struct target *target);
/* Frees the claim's slot, unless the supervisor has already done so. */
void corridor_give_up(struct claim *claim, enum tunnel_ending ending, int error);
