/*
 * One loop moves frames both ways and keeps the deadlines. Nothing in it waits for the worker or
 * the controller, so neither can hold off a limit by not reading. It uses poll(), because stdin and
 * stdout may be files, which epoll refuses.
 */
#include <limits.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <sys/signalfd.h>

#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/client/worker/worker.h"

static int accept_frame(struct worker *worker, const struct frame *frame)
{
    scoped(envelope_free) struct envelope envelope;
    int verdict = worker_protocol_accept(&worker->protocol, frame, &envelope);
    if (verdict == FRAME_HELLO)
        outbox_add_ready(&worker->outbox, envelope.message_id,
                         worker_protocol_ready(&worker->protocol,
                                               worker->strong ? "strong" : "basic",
                                               worker->digest[0] ? worker->digest : NULL));
    if (verdict == FRAME_MESSAGE) {
        outbox_add(&worker->outbox, frame);
        inbox_note_answer(&worker->inbox, envelope.correlation_id);
    }
    return verdict;
}

/* Judges what has been read, until the outbox is full. */
static int parse_output(struct worker *worker)
{
    for (int found = 1; found > 0;) {
        struct frame frame;
        if (worker->outbox.paused)
            return 0;
        found = frame_reader_next(&worker->reader, worker->protocol.max_body, &frame);
        if (found < 0 || (found > 0 && accept_frame(worker, &frame) < 0))
            return -1;
    }
    if (worker->output_overflowed)
        return fail(ERR_OUTPUT_LIMIT, "the worker has written more than limits.outputBytes, %ju",
                    (uintmax_t)worker->spec.output_bytes);
    return worker->output_ended ? frame_reader_finish(&worker->reader) : 0;
}

/* Gives as much of `length` as the limit has room for. */
static size_t count_output(struct worker *worker, size_t length)
{
    uint64_t room = worker->spec.output_bytes - worker->output_bytes;
    if (length > room) {
        worker->output_overflowed = true;
        length = room;
    }
    worker->output_bytes += length;
    return length;
}

static void on_output(struct worker *worker)
{
    size_t room;
    char *into = frame_reader_room(&worker->reader, &room);
    ssize_t got = read(worker->session.out, into, room);
    if (got > 0)
        frame_reader_add(&worker->reader, count_output(worker, (size_t)got));
    else if (got == 0 || (errno != EAGAIN && errno != EINTR))
        worker->output_ended = true;
}

static void on_remarks(struct worker *worker)
{
    count_output(worker, remarks_read(&worker->remarks, worker->session.err));
}

static void on_controller_frames(struct worker *worker)
{
    int news = inbox_read(&worker->inbox);
    if (news < 0) {
        worker_fault(worker);
    } else if (news != INBOX_NOTHING) {
        worker->interrupted |= news == INBOX_CANCEL;
        worker_cancel(worker);
    }
}

static void on_signal(struct worker *worker)
{
    struct signalfd_siginfo signal;
    if (read(worker->signals, &signal, sizeof signal) > 0 && worker->exit_code < 0) {
        worker->interrupted = true;
        worker_cancel(worker);
    }
}

static void on_controller_writable(struct worker *worker)
{
    if (outbox_send(&worker->outbox) < 0)
        worker_fault(worker);
}

static void on_worker_writable(struct worker *worker)
{
    inbox_send(&worker->inbox, worker->session.in);
}

static void on_stderr_writable(struct worker *worker)
{
    remarks_send(&worker->remarks);
}

static int64_t stall_deadline(const struct worker *worker)
{
    const struct outbox *outbox = &worker->outbox;
    return outbox->paused && !worker_has_fault(worker) ? outbox->stall_check_at : NEVER;
}

static int milliseconds_to_deadline(const struct worker *worker)
{
    const int64_t deadlines[] = {worker->wall_clock_at, worker->cpu_check_at, worker->next_stage_at,
                                 stall_deadline(worker)};
    int64_t now = monotonic_ms(), left = INT_MAX;
    for (size_t i = 0; i < COUNT(deadlines); i++)
        left = deadlines[i] - now < left ? deadlines[i] - now : left;
    return left < 0 ? 0 : (int)left;
}

static void keep_deadlines(struct worker *worker)
{
    int64_t now = monotonic_ms();
    if (now >= worker->cpu_check_at)
        worker_check_cpu(worker);
    if (now >= worker->wall_clock_at) {
        error_set(ERR_WALL_CLOCK_LIMIT, "the worker has run for limits.wallClockMs, %ju ms",
                  (uintmax_t)worker->spec.wall_clock_ms);
        worker_fault(worker);
    }
    if (now >= stall_deadline(worker) && outbox_check_stall(&worker->outbox) < 0)
        worker_fault(worker);
    if (now >= worker->next_stage_at)
        worker_escalate(worker);
}

static void serve_once(struct worker *worker)
{
    bool sound = !worker_has_fault(worker), running = worker->exit_code < 0;
    bool remarks_wait = buffer_length(&worker->remarks.escaped) > 0;
    const struct {
        int fd;
        short events;
        bool wanted;
        void (*serve)(struct worker *worker);
    } sources[] = {
        {worker->session.channel, POLLIN, running, worker_reap},
        {worker->refusals, POLLIN, sound, worker_refused},
        {worker->signals, POLLIN, true, on_signal},
        {STDOUT_FILENO, POLLOUT, buffer_length(&worker->outbox.queued) && !worker->outbox.broken,
         on_controller_writable},
        {worker->session.out, POLLIN, sound && !worker->outbox.paused && !worker->output_ended,
         on_output},
        {STDIN_FILENO, POLLIN, sound && running && inbox_has_room(&worker->inbox),
         on_controller_frames},
        {worker->session.in, POLLOUT, sound && buffer_length(&worker->inbox.to_worker),
         on_worker_writable},
        {worker->session.err, POLLIN,
         !remarks_wait && !worker->remarks.ended && !worker->output_overflowed, on_remarks},
        {STDERR_FILENO, POLLOUT, remarks_wait, on_stderr_writable},
    };
    struct pollfd watches[COUNT(sources)];
    for (size_t i = 0; i < COUNT(sources); i++)
        watches[i] = (struct pollfd){.fd = sources[i].wanted ? sources[i].fd : -1,
                                     .events = sources[i].events};
    poll(watches, COUNT(watches), milliseconds_to_deadline(worker));
    for (size_t i = 0; i < COUNT(sources); i++)
        if (watches[i].revents)
            sources[i].serve(worker);
}

static bool is_over(const struct worker *worker)
{
    return worker->exit_code >= 0 &&
           (worker_has_fault(worker) || (worker->output_ended && !worker->outbox.paused));
}

/* An exit does not wait for stderr to be read, but what is left in that pipe counts too. */
static int count_last_remarks(struct worker *worker)
{
    int unread = 0;
    ioctl(worker->session.err, FIONREAD, &unread);
    count_output(worker, (size_t)unread);
    return parse_output(worker);
}

void worker_relay(struct worker *worker)
{
    worker->wall_clock_at = monotonic_ms() + (int64_t)worker->spec.wall_clock_ms;
    worker->next_stage_at = NEVER;
    worker_check_cpu(worker);
    while (!is_over(worker)) {
        serve_once(worker);
        if (!worker_has_fault(worker) &&
            (parse_output(worker) < 0 || inbox_release(&worker->inbox) < 0))
            worker_fault(worker);
        keep_deadlines(worker);
    }
    if (!worker_has_fault(worker) && count_last_remarks(worker) < 0)
        worker_fault(worker);
    worker_judge_end(worker);
}
