/* The controller's frames, from stdin to the worker, no more than `concurrency` at a time. */
#pragma once

#include <sys/queue.h>

#include "policy/worker_protocol.h"
#include "runtime/client/worker/stream.h"

enum inbox_news {
    INBOX_NOTHING,
    INBOX_CANCEL, /* a "cancel" frame */
    INBOX_ENDED,
};

TAILQ_HEAD(requests, request);

struct inbox {
    const struct worker_protocol *protocol;
    struct frame_reader reader;
    struct requests waiting, unanswered;
    uint64_t waiting_bytes, unanswered_count, next_sequence;
    struct buffer to_worker, cancel_frame;
    bool closed, cancelling;
    uint64_t never_sent; /* requests that a cancellation overtook */
};

void inbox_init(struct inbox *inbox, const struct worker_protocol *protocol);
void inbox_free(struct inbox *inbox);

bool inbox_has_room(const struct inbox *inbox);

/* When stdin is readable. Gives news, or -1 with "controller_frame_invalid". */
int inbox_read(struct inbox *inbox);

/* Reads no more. A "cancel" frame follows the requests that need not wait for an answer. */
void inbox_cancel(struct inbox *inbox);

/* A worker's frame with this correlationId has come. */
void inbox_note_answer(struct inbox *inbox, const char *correlation_id);

/* Moves what may go now into `to_worker`. Fails as inbox_read() does. */
int inbox_release(struct inbox *inbox);

/* When the worker's stdin is writable. What a worker will not read is dropped. */
void inbox_send(struct inbox *inbox, int fd);
