/* The supervisor's end of the channel to a gate process. Nothing here ever waits for the peer. */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>
#include <sys/queue.h>

#include "gatekeeper/protocol.h"

struct peer {
    enum gate_role role;
    /* For each message that gate_request_valid() accepts. */
    void (*on_request)(void *context, uint32_t type, const union gate_request *body);
    /* Once, from the loop: the peer has gone, or has broken the protocol and is heard no more. */
    void (*on_end)(void *context, bool misbehaved);
    void *context;

    int fd; /* -1 while closed */
    bool ended, misbehaved;
    struct event readable, writable, ending;
    TAILQ_HEAD(, parcel) queue;
    size_t queued;
};

/* Takes over `fd`. The first four fields are the caller's to set. */
void peer_open(struct peer *peer, struct event_base *base, int fd);
void peer_close(struct peer *peer);

/* Sends or queues, and does nothing when closed. The caller keeps its descriptors. */
void peer_send(struct peer *peer, uint32_t type, const void *body, size_t length, const int *fds,
               size_t fd_count);

/* Takes back a GATE_SOCKET that is still queued. */
void peer_recall_socket(struct peer *peer, uint32_t id);

/* Serves what the peer has sent so far. */
void peer_drain(struct peer *peer);

void peer_break(struct peer *peer);
