#include "runtime/client/worker/outbox.h"

#include <poll.h>
#include <sys/ioctl.h>

#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define STALL_CHECK_MS 250

void outbox_init(struct outbox *outbox, const struct worker_spec *spec)
{
    *outbox = (struct outbox){.spec = spec};
}

void outbox_free(struct outbox *outbox)
{
    buffer_free(&outbox->queued);
    buffer_free(&outbox->held);
    free(outbox->ends);
}

/* A socket or pipe turns writable only after much is read, so a slow reader shows only here. */
static int unread_bytes(void)
{
    int unread = 0;
    if (ioctl(STDOUT_FILENO, TIOCOUTQ, &unread) < 0)
        ioctl(STDOUT_FILENO, FIONREAD, &unread);
    return unread;
}

static void note_progress(struct outbox *outbox)
{
    outbox->stall_check_at = monotonic_ms() + STALL_CHECK_MS;
    outbox->unread = -1;
}

/* Parsing stops at `high`, frame by frame, so the queue can never pass `capacity`. */
static void note_queued(struct outbox *outbox)
{
    uint64_t high = outbox->spec->queue_high;
    if (!outbox->ends)
        outbox->ends = allocate(high, sizeof *outbox->ends);
    outbox->ends[outbox->added++ % high] = outbox->sent_bytes + buffer_length(&outbox->queued);
    outbox->paused = outbox->added - outbox->finished >= high;
    if (outbox->paused)
        note_progress(outbox);
}

void outbox_add_ready(struct outbox *outbox, const char *hello_id, json_t *payload)
{
    buffer_add_own_frame(&outbox->queued,
                         (struct envelope){.workspace_id = outbox->spec->workspace_id,
                                           .correlation_id = hello_id,
                                           .schema = "ready",
                                           .payload = payload});
    note_queued(outbox);
}

void outbox_add(struct outbox *outbox, const struct frame *frame)
{
    if (outbox->spec->inspection) {
        buffer_add_frame(&outbox->held, frame);
        outbox->held_frames++;
        return;
    }
    buffer_add_frame(&outbox->queued, frame);
    note_queued(outbox);
}

static int controller_gone(struct outbox *outbox)
{
    outbox->broken = true;
    return fail_errno(ERR_CONTROLLER_GONE, "cannot write to the controller");
}

int outbox_send(struct outbox *outbox)
{
    ssize_t sent = buffer_send_shared(&outbox->queued, STDOUT_FILENO);
    if (sent < 0)
        return controller_gone(outbox);
    outbox->sent_bytes += (size_t)sent;
    while (outbox->finished < outbox->added &&
           outbox->ends[outbox->finished % outbox->spec->queue_high] <= outbox->sent_bytes)
        outbox->finished++;
    if (outbox->added - outbox->finished <= outbox->spec->queue_low)
        outbox->paused = false;
    if (outbox->paused && sent > 0)
        note_progress(outbox);
    return 0;
}

int outbox_check_stall(struct outbox *outbox)
{
    int64_t now = monotonic_ms();
    int unread = unread_bytes();
    if (unread != outbox->unread)
        outbox->progress_at = now;
    outbox->unread = unread;
    outbox->stall_check_at = now + STALL_CHECK_MS;
    if (now - outbox->progress_at < STALL_MS)
        return 0;
    error_set(ERR_BACKPRESSURE_LIMIT, "the controller has read nothing for %d s", STALL_MS / 1000);
    return fail_hint("Read spacerun's stdout all the time, also while writing to its stdin.");
}

/* A controller that is stuck in a write to stdin would never come to read, so that is drained. */
static int send_rest(struct buffer *buffer)
{
    struct pollfd watches[] = {{.fd = STDOUT_FILENO, .events = POLLOUT},
                               {.fd = STDIN_FILENO, .events = POLLIN}};
    char unwanted[16384];
    while (buffer_length(buffer) > 0) {
        if (poll(watches, COUNT(watches), -1) <= 0)
            continue;
        if (watches[0].revents && buffer_send_shared(buffer, STDOUT_FILENO) < 0)
            return -1;
        if (!watches[0].revents && read(STDIN_FILENO, unwanted, sizeof unwanted) <= 0)
            watches[1].fd = -1;
    }
    return 0;
}

int outbox_finish(struct outbox *outbox, bool promote, json_t *result)
{
    scoped(buffer_free) struct buffer last = {0};
    buffer_add_own_frame(
        &last, (struct envelope){.workspace_id = outbox->spec->workspace_id,
                                 .sequence = outbox->added + (promote ? outbox->held_frames : 0),
                                 .schema = "result",
                                 .payload = result});
    if (!promote)
        buffer_clear(&outbox->held);
    struct buffer *parts[] = {&outbox->queued, &outbox->held, &last};
    for (size_t i = 0; i < COUNT(parts); i++)
        if (send_rest(parts[i]) < 0)
            return controller_gone(outbox);
    return 0;
}
