/* The supervisor's end of the channel to a gate process. Nothing here ever waits for the peer. */
#pragma once

#include <event2/event.h>
#include <event2/event_struct.h>
#include <sys/queue.h>

#include "gatekeeper/protocol.h"

struct egress_channel {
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
void egress_channel_open(struct egress_channel *channel, struct event_base *base, int fd);
void egress_channel_close(struct egress_channel *channel);

/* Sends or queues, and does nothing when closed. The caller keeps its descriptors. */
void egress_channel_send(struct egress_channel *channel, uint32_t type, const void *body,
                         size_t length, const int *fds, size_t fd_count);

/* Takes back a GATE_SOCKET or a WINDOW_ENCRYPT that is still queued, with its descriptors. */
void egress_channel_recall(struct egress_channel *channel, uint32_t type, uint32_t id);

/* Serves what the peer has sent so far. */
void egress_channel_drain(struct egress_channel *channel);

void egress_channel_break(struct egress_channel *channel);
