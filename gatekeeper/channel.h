/* A gate process's end of its channel to the supervisor. There is one in a process. */
#pragma once

#include <event2/event.h>
#include <sys/queue.h>

#include "gatekeeper/http/relay.h"
#include "gatekeeper/protocol.h"

/* A connection that has been asked for. Embed it in what needs the socket. */
struct claim {
    uint32_t id; /* 0 when there is none */
    void (*granted)(struct claim *claim, int socket, const struct gate_socket *details);
    /* After these two the id is 0, and no *_END is due. `cut` is the corridor's. */
    void (*refused)(struct claim *claim, enum gate_verdict verdict);
    void (*cut)(struct claim *claim);
    LIST_ENTRY(claim) link;
};

/* Room for any message from the supervisor. */
union gate_order {
    struct gate_id id;
    struct gate_setup setup;
    struct gate_socket socket;
    struct gate_refused refused;
    struct window_secret secret;
    struct window_revoke revoke;
    struct window_encrypt encrypt;
};

/* For the messages that concern no claim. It takes the descriptors that it wants. */
typedef void order_handler(struct message *message, const union gate_order *body);

/* An event base on which the channel goes before all else. NULL on failure. */
struct event_base *gate_channel_open(int socket, enum gate_role role, order_handler *handler);
/* Serves until the supervisor has gone, and gives the exit status. */
int gate_channel_serve(void);

void gate_channel_send(enum gate_type type, const void *body, size_t length);
/* A count of 0 stands for 1. */
void gate_channel_note(struct gate_note note);
/* The relay's `trouble` hook. */
void gate_channel_note_trouble(void *context, enum http_trouble trouble);

/* Gives the claim a new id, to be sent in a CORRIDOR_OPEN or a WINDOW_DIAL. */
uint32_t claim_open(struct claim *claim);
/* Stops listening for the claim, and gives the id that it had. */
uint32_t claim_close(struct claim *claim);
