/*
 * Joins a command to the caller's streams, signals and terminal.
 *
 * With a terminal, the caller's goes raw and every key travels to the space's own, where the line
 * discipline turns it into a signal. When the command stops there, this process stops too, so the
 * user's shell gets its job control.
 *
 * Pumps move the bytes, or a console where there is an escape key: for a held command, and with
 * --ask.
 */
#include <fcntl.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <termios.h>

#include "policy/rules.h"
#include "runtime/base/clock.h"
#include "runtime/base/error.h"
#include "runtime/base/scope.h"
#include "runtime/client/space/limits.h"
#include "runtime/client/space/pump.h"
#include "runtime/client/space/session.h"
#include "runtime/client/space/start_stop.h"
#include "runtime/client/terminal/console.h"
#include "runtime/host/rpc/request.h"
#include "runtime/wire/init.h"

#define QUICK_MS 20
#define SUSPEND_WINDOW_MS 5000
#define SUSPEND_QUIET_MS 50
#define HELD_QUIET_MS 3000 /* its screen process ends with the space, so this is only a bound */

static const int handled[] = {SIGINT,  SIGTERM,  SIGHUP,  SIGQUIT, SIGUSR1,
                              SIGUSR2, SIGWINCH, SIGCONT, SIGALRM};

static const struct session *attached;
static struct console console;
static struct termios usual_modes;
static volatile sig_atomic_t is_raw;
static _Atomic int64_t suspend_asked_until;

static void set_modes(bool raw)
{
    struct termios modes = usual_modes;
    if (raw)
        cfmakeraw(&modes);
    is_raw = raw;
    tcsetattr(STDIN_FILENO, TCSANOW, &modes);
}

static void copy_size(void)
{
    struct winsize size;
    if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0 || ioctl(STDIN_FILENO, TIOCGWINSZ, &size) == 0)
        ioctl(attached->out, TIOCSWINSZ, &size);
}

static void on_signal(int number)
{
    int saved = errno;
    static volatile sig_atomic_t is_ending;
    bool ends_us = number == SIGTERM || number == SIGHUP;
    if (ends_us && console.space)
        eventfd_write(console.interrupt, 1);
    if (ends_us && attached->is_held) {
        errno = saved;
        return;
    }
    /* Whoever ends `run`, or closes its terminal, means the space to end, whatever the agent traps.
     */
    if (attached->is_main && !is_ending &&
        (number == SIGTERM || (number == SIGHUP && attached->terminal))) {
        is_ending = true;
        alarm(DEFAULT_GRACE_MS / 1000);
    }
    if (number == SIGALRM)
        shutdown(attached->channel, SHUT_RDWR);
    else if (number != SIGWINCH && number != SIGCONT)
        session_signal(attached, number);
    else if (attached->terminal)
        copy_size();
    if (number == SIGCONT && is_raw)
        set_modes(true);
    errno = saved;
}

static void take_signals(struct sigaction before[COUNT(handled)])
{
    struct sigaction action = {.sa_handler = on_signal, .sa_flags = SA_RESTART};
    for (size_t i = 0; i < COUNT(handled); i++)
        if (sigaction(handled[i], NULL, &before[i]) == 0 && before[i].sa_handler != SIG_IGN)
            sigaction(handled[i], &action, NULL);
}

static void return_signals(const struct sigaction before[COUNT(handled)])
{
    alarm(0);
    for (size_t i = 0; i < COUNT(handled); i++)
        sigaction(handled[i], &before[i], NULL);
}

/* Ctrl-Z as it is typed, and as the kitty and xterm keyboard protocols spell it. */
static void note_suspend_key(const char *typed, size_t length)
{
    if (memchr(typed, usual_modes.c_cc[VSUSP], length) || memmem(typed, length, "[122;5", 6) ||
        memmem(typed, length, "[27;5;122~", 10))
        suspend_asked_until = monotonic_ms() + SUSPEND_WINDOW_MS;
}

/* True once the command has something to report, and false when the user has left it. */
static bool serve_console(const struct session *session)
{
    int supervisor = session->is_held ? session->connection : -1;
    while (console_serve(&console, session->channel, supervisor, session_overdue_at(session))) {
        if (supervisor < 0 || wait_for_fd(supervisor, POLLIN, 0) <= 0)
            return true;
        scoped(message_close) struct message message;
        json_auto_t *event = value_receive(supervisor, &message);
        if (!event)
            return true;
        if (json_is_true(json_object_get(event, "takenOver")))
            return false;
    }
    return false;
}

static int follow(struct session *session, bool has_modes)
{
    for (;;) {
        if (has_modes)
            set_modes(true);
        if (console.space && !serve_console(session))
            return SESSION_LEFT;
        int status = session_next(session);
        if (status != SESSION_SUSPENDED)
            return status;
        /* Only the user may stop us. Else the agent would choose when keys go to the host's shell.
         */
        if (has_modes && monotonic_ms() < atomic_exchange(&suspend_asked_until, 0)) {
            if (console.space)
                console_drain(&console, SUSPEND_QUIET_MS);
            tcflush(STDIN_FILENO, TCIFLUSH);
            set_modes(false);
            /* With no shell to bring us back, the kernel discards this, and the command goes on. */
            raise(SIGTSTP);
        }
        copy_size();
        session_signal(session, SIGCONT);
    }
}

int session_attach(struct session *session)
{
    int in = STDIN_FILENO, out = STDOUT_FILENO, err = STDERR_FILENO;
    /* Its own descriptor, since the other pump closes the master when the caller's output breaks.
     */
    if (session->terminal && session->out >= 0)
        session->in = fcntl(session->out, F_DUPFD_CLOEXEC, 3);
    struct pump pumps[] = {
        {.from = &in,
         .to = &session->in,
         .at_end = session->terminal ? END_TYPE_EOF : END_CLOSE,
         .observe = session->terminal ? note_suspend_key : NULL},
        {.from = &session->out, .to = &out, .drains = true},
        {.from = &session->err, .to = &err, .drains = true},
    };
    bool has_modes = session->terminal && tcgetattr(STDIN_FILENO, &usual_modes) == 0;
    if (has_modes)
        set_modes(true);
    struct sigaction before[COUNT(handled)];
    attached = session;
    take_signals(before);
    if (session->terminal)
        copy_size();

    int status = pump_start(&pumps[0]);
    /* A quick and silent command needs no threads for its output. */
    struct pollfd first[] = {
        {session->channel, POLLIN, 0}, {session->out, POLLIN, 0}, {session->err, POLLIN, 0}};
    poll(first, COUNT(first), QUICK_MS);
    for (size_t i = 1; status == 0 && i < COUNT(pumps); i++)
        if (first[i].revents != POLLHUP || session->terminal)
            status = pump_start(&pumps[i]);
    if (status == 0)
        status = follow(session, has_modes);

    return_signals(before);
    for (size_t i = 0; i < COUNT(pumps); i++)
        pump_wind_down(&pumps[i]);
    for (size_t i = 0; i < COUNT(pumps); i++)
        pump_finish(&pumps[i]);
    if (has_modes)
        set_modes(false);
    errno = pumps[1].error ? pumps[1].error : pumps[2].error;
    return errno ? fail_errno(ERR_OUTPUT_FAILED, "some of the command's output is lost") : status;
}

int session_view(const struct space *space, struct session *session, int view)
{
    if (console_open(&console, space, session->out, view, session->is_held) < 0) {
        console_close(&console);
        return -1;
    }
    console.observe = note_suspend_key;
    tcgetattr(STDIN_FILENO, &usual_modes);
    struct sigaction before[COUNT(handled)];
    attached = session;
    take_signals(before);
    copy_size();
    int status = follow(session, true);
    console.has_left = status == SESSION_LEFT;
    if (!console.has_left)
        console_drain(&console, session->is_held ? HELD_QUIET_MS : LAST_OUTPUT_MS);
    return_signals(before);
    console_close(&console);
    set_modes(false);
    return status;
}

static bool takes_questions(const struct space *space, const struct session *session)
{
    return rules_ask(space->spec.network.rules) && session->terminal && session->out >= 0 &&
           isatty(STDIN_FILENO) && isatty(STDOUT_FILENO);
}

static int attach_with_questions(const struct space *space, struct session *session)
{
    int ends[2];
    if (channel_pair(ends) < 0)
        return fail_errno(ERR_COMMAND_SPAWN_FAILED, "cannot attach the terminal");
    scoped_fd ours = ends[0], theirs = ends[1];
    json_auto_t *answer = supervisor_call(session->connection, json_pack("{s:s}", "op", "view"),
                                          (int[]){session->out, theirs}, 2);
    fd_close(&theirs);
    if (answer)
        return session_view(space, session, fd_take(&ours));
    /* The command has ended the space already. */
    return error_is(ERR_SPACE_NOT_RUNNING) ? session_attach(session) : -1;
}

int session_run_attached(const struct space *space, const struct command *command)
{
    scoped(session_close) struct session session = SESSION_INIT;
    scoped_fd nothing = command->no_input ? open("/dev/null", O_RDONLY | O_CLOEXEC) : -1;
    if (command->no_input && dup2(nothing, STDIN_FILENO) < 0)
        return fail_errno(ERR_COMMAND_SPAWN_FAILED, "cannot open /dev/null for -n");
    if (session_start_for_user(space, command, &session) < 0)
        return -1;
    int status = takes_questions(space, &session) ? attach_with_questions(space, &session)
                                                  : session_attach(&session);
    if (!session.timed_out && status >= 0 && !command->in_gatekeeper)
        limits_explain(space, &session, status);
    if (!session.timed_out)
        return status;
    if (session.overdue && !command->is_main) {
        error_set(ERR_COMMAND_TIMEOUT,
                  "the command has passed its --timeout, and may still be running");
        return fail_hint("To be sure that it ends: spacerun restart %s", space_word(space));
    }
    if (session.stopped_space) {
        error_set(ERR_COMMAND_TIMEOUT,
                  "the command outlasted its --timeout, so the whole space was stopped");
        return fail_hint("Start it again: spacerun start %s", space_word(space));
    }
    return fail(ERR_COMMAND_TIMEOUT, "the command was ended after its --timeout of %g s",
                (double)command->timeout_ms / 1000);
}
