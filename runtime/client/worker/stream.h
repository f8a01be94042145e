/* Bytes on their way to or from a peer that may never read, with no call that waits for it. */
#pragma once

#include <sys/types.h>

#include "gatekeeper/io/buffer.h"
#include "policy/envelope.h"

void buffer_add_frame(struct buffer *buffer, const struct frame *frame);

/* A frame of spacerun's own. Fills in the id and the time, and takes over the payload. */
void buffer_add_own_frame(struct buffer *buffer, struct envelope envelope);

/*
 * To one of our standard streams, once poll() has called it writable. Gives the bytes sent, or -1.
 * Those streams are shared with the caller, so O_NONBLOCK on them would break the caller's writes.
 */
ssize_t buffer_send_shared(struct buffer *buffer, int fd);
