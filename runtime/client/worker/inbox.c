#include "runtime/client/worker/inbox.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define WORKER_BACKLOG 65536 /* a worker could answer without reading, and so make it grow */

struct request {
    TAILQ_ENTRY(request) link;
    char *message_id, *correlation_id;
    uint64_t sequence;
    char *body; /* while it waits */
    size_t length;
};

void inbox_init(struct inbox *inbox, const struct worker_protocol *protocol)
{
    *inbox = (struct inbox){.protocol = protocol};
    TAILQ_INIT(&inbox->waiting);
    TAILQ_INIT(&inbox->unanswered);
}

static void request_free(struct request *request)
{
    free(request->message_id);
    free(request->correlation_id);
    free(request->body);
    free(request);
}

static uint64_t drop_all(struct requests *requests)
{
    uint64_t count = 0;
    for (struct request *at = TAILQ_FIRST(requests), *next; at; at = next, count++) {
        next = TAILQ_NEXT(at, link);
        request_free(at);
    }
    TAILQ_INIT(requests);
    return count;
}

void inbox_free(struct inbox *inbox)
{
    drop_all(&inbox->waiting);
    drop_all(&inbox->unanswered);
    frame_reader_free(&inbox->reader);
    buffer_free(&inbox->to_worker);
    buffer_free(&inbox->cancel_frame);
}

/* Reading goes on while requests wait, so that a "cancel" behind them is seen. */
bool inbox_has_room(const struct inbox *inbox)
{
    const struct worker_spec *spec = inbox->protocol->spec;
    return !inbox->closed && inbox->waiting_bytes < spec->queue_capacity * spec->message_bytes;
}

static int blame_controller(struct inbox *inbox)
{
    inbox->closed = true;
    error_add_context("from the controller");
    return fail_as(ERR_CONTROLLER_FRAME_INVALID);
}

static int take_frame(struct inbox *inbox, const struct frame *frame)
{
    scoped(envelope_free) struct envelope envelope;
    if (worker_protocol_check_request(inbox->protocol, frame, &envelope) < 0)
        return -1;
    if (text_equal(envelope.schema, "cancel")) {
        buffer_add_frame(&inbox->cancel_frame, frame);
        return INBOX_CANCEL;
    }
    struct request *request = allocate(1, sizeof *request);
    request->message_id = text_copy(envelope.message_id);
    request->correlation_id = envelope.correlation_id ? text_copy(envelope.correlation_id) : NULL;
    request->sequence = envelope.sequence;
    request->body = memcpy(reallocate(NULL, frame->length, 1), frame->body, frame->length);
    request->length = frame->length;
    inbox->waiting_bytes += frame->length;
    TAILQ_INSERT_TAIL(&inbox->waiting, request, link);
    return INBOX_NOTHING;
}

int inbox_read(struct inbox *inbox)
{
    size_t room;
    char *into = frame_reader_room(&inbox->reader, &room);
    ssize_t got = read(STDIN_FILENO, into, room);
    if (got < 0 && (errno == EAGAIN || errno == EINTR))
        return INBOX_NOTHING;
    if (got <= 0)
        return frame_reader_finish(&inbox->reader) < 0 ? blame_controller(inbox) : INBOX_ENDED;
    frame_reader_add(&inbox->reader, (size_t)got);
    for (struct frame frame;;) {
        int found = frame_reader_next(&inbox->reader, inbox->protocol->max_body, &frame);
        if (found == 0)
            return INBOX_NOTHING;
        int news = found < 0 ? -1 : take_frame(inbox, &frame);
        if (news != INBOX_NOTHING)
            return news < 0 ? blame_controller(inbox) : news;
    }
}

void inbox_cancel(struct inbox *inbox)
{
    inbox->closed = inbox->cancelling = true;
}

/* An answer names the request's id, or repeats the request's own correlationId. */
static struct request *find_request(const struct inbox *inbox, const char *correlation_id)
{
    struct request *request, *related = NULL;
    TAILQ_FOREACH (request, &inbox->unanswered, link) {
        if (text_equal(request->message_id, correlation_id))
            return request;
        if (!related && text_equal(request->correlation_id, correlation_id))
            related = request;
    }
    return related;
}

void inbox_note_answer(struct inbox *inbox, const char *correlation_id)
{
    struct request *request = find_request(inbox, correlation_id);
    if (!request)
        return;
    TAILQ_REMOVE(&inbox->unanswered, request, link);
    inbox->unanswered_count--;
    request_free(request);
}

static void release_cancel(struct inbox *inbox)
{
    inbox->cancelling = false;
    inbox->never_sent = drop_all(&inbox->waiting);
    if (buffer_length(&inbox->cancel_frame) == 0)
        buffer_add_own_frame(&inbox->cancel_frame,
                             (struct envelope){.workspace_id = inbox->protocol->spec->workspace_id,
                                               .sequence = inbox->next_sequence,
                                               .schema = "cancel",
                                               .payload = json_object()});
    buffer_add(&inbox->to_worker, buffer_bytes(&inbox->cancel_frame),
               buffer_length(&inbox->cancel_frame));
}

int inbox_release(struct inbox *inbox)
{
    const struct worker_protocol *protocol = inbox->protocol;
    while (!TAILQ_EMPTY(&inbox->waiting) && inbox->unanswered_count < protocol->spec->concurrency) {
        /* A worker that has not said who it is gets no request. */
        if (!protocol->schemas || buffer_length(&inbox->to_worker) >= WORKER_BACKLOG)
            return 0;
        struct request *request = TAILQ_FIRST(&inbox->waiting);
        if (request->length > protocol->max_body) {
            error_set(ERR_FRAME_MESSAGE_LIMIT, "a frame is longer than %zu bytes",
                      protocol->max_body);
            return blame_controller(inbox);
        }
        buffer_add_frame(&inbox->to_worker, &(struct frame){request->body, request->length});
        free(pointer_take(&request->body));
        inbox->waiting_bytes -= request->length;
        inbox->next_sequence = request->sequence + 1;
        TAILQ_REMOVE(&inbox->waiting, request, link);
        TAILQ_INSERT_TAIL(&inbox->unanswered, request, link);
        inbox->unanswered_count++;
    }
    if (inbox->cancelling)
        release_cancel(inbox);
    return 0;
}

void inbox_send(struct inbox *inbox, int fd)
{
    ssize_t sent = write(fd, buffer_bytes(&inbox->to_worker), buffer_length(&inbox->to_worker));
    if (sent >= 0)
        buffer_drop(&inbox->to_worker, (size_t)sent);
    else if (errno != EAGAIN && errno != EINTR)
        buffer_clear(&inbox->to_worker);
}
