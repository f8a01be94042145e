/*
 * G12. A stop is signal, grace, kill. init passes the signal on and may say that everyone has left,
 * but nothing rests on it: the last step always kills init, and the kernel then kills the rest.
 */
#include <signal.h>

#include "runtime/base/clock.h"
#include "runtime/base/confined.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/rpc/request.h"
#include "runtime/supervisor/egress/egress.h"
#include "runtime/supervisor/supervisor.h"
#include "runtime/wire/init.h"
#include "runtime/wire/supervisor.h"

/* The status with which a main process says that it had nothing to do. */
#define IDLE_EXIT 75
#define MESSAGES_PER_TURN 1024 /* more than init's channel holds */

int init_tell(const struct sandbox *init, uint32_t type, int32_t number, const int *fds,
              size_t fd_count)
{
    if (message_send(init->channel, type, &number, sizeof number, fds, fd_count) < 0)
        return fail_errno(ERR_REQUEST_FAILED, "the space's init takes no message");
    return 0;
}

void init_end(struct sandbox *init)
{
    scoped_confined_fd channel = fd_take(&init->channel);
    sandbox_end(init);
}

static void note(struct supervisor *supervisor, const char *evidence)
{
    if (!supervisor->evidence)
        supervisor->evidence = json_array();
    json_array_append_new(supervisor->evidence, json_string(evidence));
}

static void conclude(struct supervisor *supervisor, const char *stage)
{
    supervisor->stage = stage;
    event_base_loopbreak(supervisor->base);
}

static void kill_now(struct supervisor *supervisor)
{
    note(supervisor, "process-tree-kill");
    conclude(supervisor, "process-tree-kill");
}

void stop_begin(struct supervisor *supervisor, int64_t grace_ms, const char *reason)
{
    bool has_begun = supervisor->evidence != NULL;
    if (!has_begun)
        supervisor->reason = reason;
    if (grace_ms <= 0) {
        kill_now(supervisor);
    } else if (!has_begun) {
        note(supervisor, "process-signal");
        init_tell(&supervisor->init, INIT_SIGNAL_ALL, SIGTERM, NULL, 0);
        init_tell(&supervisor->init, INIT_SIGNAL_ALL, SIGCONT, NULL, 0);
        init_tell(&supervisor->init, INIT_WATCH_EMPTY, 0, NULL, 0);
    }
    /* A later stop, or a time-out that is due, may shorten the grace, but nothing lengthens it. */
    if (grace_ms > 0)
        main_time_limit(supervisor, grace_ms);
}

void main_time_limit(struct supervisor *supervisor, int64_t timeout_ms)
{
    int64_t due = monotonic_ms() + timeout_ms;
    struct timeval wait = timeval_from_ms(timeout_ms);
    if (!evtimer_pending(supervisor->deadline, NULL) || due < supervisor->deadline_at) {
        supervisor->deadline_at = due;
        evtimer_add(supervisor->deadline, &wait);
    }
}

static void on_deadline(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct supervisor *supervisor = context;
    if (supervisor->evidence) {
        note(supervisor, "signal-grace-expired");
        kill_now(supervisor);
        return;
    }
    struct client *client;
    json_auto_t *event = json_pack("{s:b}", "timedOut", true);
    LIST_FOREACH (client, &supervisor->clients, link) {
        if (client->runs_main)
            value_send(client->connection, event, NULL, 0);
    }
    stop_begin(supervisor, TIMEOUT_GRACE_MS, "timeout");
}

static void stop_after_main(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct supervisor *supervisor = context;
    if (!supervisor->evidence)
        stop_begin(supervisor, 0, supervisor->exit_code == IDLE_EXIT ? "idle" : NULL);
}

static void on_main_exited(struct supervisor *supervisor, int status)
{
    supervisor->exit_code = status & 0xff;
    /* A lifeline's holder stops the space itself. */
    if (supervisor->evidence || supervisor->launch.has_lifeline || supervisor->holder)
        return;
    if (!log_await_end(supervisor->log, LAST_OUTPUT_MS, stop_after_main, supervisor))
        stop_after_main(-1, 0, supervisor);
}

void main_handed_over(struct supervisor *supervisor)
{
    supervisor->holder = NULL;
    if (supervisor->exit_code >= 0)
        on_main_exited(supervisor, supervisor->exit_code);
}

static bool take_init_message(struct supervisor *supervisor)
{
    struct message message;
    int32_t number = 0;
    int got = confined_receive(supervisor->init.channel, &message, &number, sizeof number, NULL);
    if (got < 0 && errno != EBADMSG)
        return false;
    if (got <= 0)
        stop_begin(supervisor, 0, NULL);
    else if (message.type == INIT_MAIN_EXITED && supervisor->main_started)
        on_main_exited(supervisor, number);
    else if (message.type == INIT_EMPTY && supervisor->evidence)
        conclude(supervisor, "signal-exit");
    else if (message.type == INIT_JOB_OVER)
        backstop_lift(supervisor, (uint32_t)number);
    else if (message.type == INIT_GAUGES)
        reached_note_gauges(supervisor, (uint32_t)number);
    return !supervisor->stage;
}

/* All that waits, since a backstop that is due comes next in this turn of the loop. */
static void on_init_message(evutil_socket_t channel, short events, void *supervisor)
{
    (void)channel, (void)events;
    for (int i = 0; i < MESSAGES_PER_TURN && take_init_message(supervisor); i++)
        continue;
}

int init_watch(struct supervisor *supervisor)
{
    int channel = supervisor->init.channel;
    supervisor->deadline = evtimer_new(supervisor->base, on_deadline, supervisor);
    supervisor->init_messages =
        event_new(supervisor->base, channel, EV_READ | EV_PERSIST, on_init_message, supervisor);
    if (set_nonblocking(channel) < 0 || event_add(supervisor->init_messages, NULL) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot watch init");
    return 0;
}

static json_t *describe_exit(const struct supervisor *supervisor, json_t *reached)
{
    int code = supervisor->exit_code >= 0 ? supervisor->exit_code : 128 + SIGKILL;
    json_t *exit = json_pack("{s:o, s:b, s:s?, s:s}", "exitCode",
                             supervisor->main_started ? json_integer(code) : json_null(),
                             "stoppedIdle", text_equal(supervisor->reason, "idle"), "reason",
                             supervisor->reason, "grade", supervisor_grade(supervisor));
    json_object_set(exit, "limitsReached", reached);
    return exit;
}

static void record_exit(const struct supervisor *supervisor, const json_t *exit)
{
    const struct space *space = supervisor->space;
    bool is_news = supervisor->reason || json_array_size(json_object_get(exit, "limitsReached"));
    if (supervisor->launch.maintenance || (space->spec.throwaway && !is_news))
        return;
    scoped_free char *text = json_dumps(exit, JSON_COMPACT);
    replace_file_at(space->dir, EXIT_FILE, text, strlen(text), false);
}

/* By the record as it is now: `code-in` may have given the space work to keep. */
static void delete_if_throwaway(const struct space *started)
{
    scoped(space_close) struct space space = SPACE_INIT;
    if (space_open(started->store, started->id, &space) == 0 && space.spec.throwaway)
        store_delete_space(&space);
}

void stop_finish(struct supervisor *supervisor)
{
    struct client *client;
    sandbox_kill(&supervisor->init);
    confined_leave_all();
    json_auto_t *reached = supervisor->stage ? reached_since(supervisor, NULL) : NULL;
    gatekeeper_end(supervisor);
    LIST_FOREACH (client, &supervisor->clients, link)
        init_end(&client->control_sandbox);
    if (supervisor->egress)
        egress_free(supervisor->egress);
    network_close(&supervisor->network); /* while init dies; at our exit, a caller would wait */
    init_end(&supervisor->init);
    sandbox_end(&supervisor->disk_meter);
    ports_close(supervisor);
    terminal_finish(supervisor->held);
    LIST_FOREACH (client, &supervisor->clients, link)
        terminal_finish(client->terminal);
    log_finish(supervisor->log);
    json_auto_t *exit = supervisor->stage ? describe_exit(supervisor, reached) : NULL;
    if (exit)
        record_exit(supervisor, exit);
    cgroups_destroy(supervisor->cgroups);

    /* With no lifeline, only `run -d --rm` has a throwaway. */
    if (supervisor->abandoned || (supervisor->main_started && !supervisor->launch.has_lifeline))
        delete_if_throwaway(supervisor->space);
    /* Nothing of it is in use any more, so its `run` need not wait for our exit to delete it. */
    if (supervisor->space->spec.throwaway && supervisor->own_disk < 0 &&
        !supervisor->launch.maintenance)
        lock_byte(supervisor->launch.locks, LOCK_SUPERVISOR, F_UNLCK);
    LIST_FOREACH (client, &supervisor->clients, link) {
        if (client->awaits_stop)
            send_answer(client->connection, json_pack("{s:s, s:O}", "stage", supervisor->stage,
                                                      "evidence", supervisor->evidence));
        else if (client->awaits_exit)
            send_answer(client->connection, json_incref(exit));
    }
}
