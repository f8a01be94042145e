#include "runtime/client/worker/stream.h"

#include <limits.h>
#include <sys/random.h>
#include <sys/uio.h>

#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

void buffer_add_frame(struct buffer *buffer, const struct frame *frame)
{
    char header[FRAME_HEADER_SIZE];
    buffer_add(buffer, header, frame_header(frame->length, header));
    buffer_add(buffer, frame->body, frame->length);
}

void buffer_add_own_frame(struct buffer *buffer, struct envelope envelope)
{
    /* Random, so that a worker cannot use the id first and have the frame taken for a repeat. */
    unsigned char random[16] = {0};
    char id[2 * sizeof random + 1], now[ISO_TIME_SIZE];
    (void)!getrandom(random, sizeof random, 0);
    text_hex(random, sizeof random, id);
    iso_time_now(now);
    envelope.message_id = id;
    envelope.sent_at = now;
    scoped_free char *body = envelope_format(&envelope);
    json_decref(envelope.payload);
    if (body)
        buffer_add_frame(buffer, &(struct frame){body, strlen(body)});
}

ssize_t buffer_send_shared(struct buffer *buffer, int fd)
{
    /* Any writable pipe or socket takes PIPE_BUF bytes at once; only some know RWF_NOWAIT. */
    const struct iovec all = {buffer_bytes(buffer), buffer_length(buffer)};
    ssize_t sent = all.iov_len > PIPE_BUF ? pwritev2(fd, &all, 1, -1, RWF_NOWAIT) : -1;
    if (sent <= 0)
        sent = write(fd, all.iov_base, all.iov_len < PIPE_BUF ? all.iov_len : PIPE_BUF);
    if (sent < 0)
        return errno == EAGAIN || errno == EINTR ? 0 : -1;
    buffer_drop(buffer, (size_t)sent);
    return sent;
}
