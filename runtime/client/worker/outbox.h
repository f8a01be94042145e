/* Whole, valid frames on their way to the controller, on stdout. */
#pragma once

#include "policy/worker_spec.h"
#include "runtime/client/worker/stream.h"

#define STALL_MS 10000

struct outbox {
    const struct worker_spec *spec;
    struct buffer queued, held; /* `held` is an inspection's, until it ends well */
    uint64_t *ends;             /* a ring: where each queued frame ends in the stream */
    uint64_t added, finished;   /* frames; `added` is also the next sequence */
    uint64_t sent_bytes, held_frames;
    bool paused, broken;
    int64_t progress_at, stall_check_at;
    int unread; /* what stdout's pipe held at the last check; -1 after a write */
};

void outbox_init(struct outbox *outbox, const struct worker_spec *spec);
void outbox_free(struct outbox *outbox);

/* Neither may be called while it is paused. The first takes over the payload. */
void outbox_add_ready(struct outbox *outbox, const char *hello_id, json_t *payload);
void outbox_add(struct outbox *outbox, const struct frame *frame);

/* When stdout is writable. Records "controller_gone". */
int outbox_send(struct outbox *outbox);

/* At `stall_check_at`: "backpressure_limit" once the controller has read nothing for STALL_MS. */
int outbox_check_stall(struct outbox *outbox);

/* Sends the rest, however long the controller takes, and then the result, which it takes over. */
int outbox_finish(struct outbox *outbox, bool promote, json_t *result);
