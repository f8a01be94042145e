/*
 * The terminals that have a screen process: a held command's, and any on which a question may come
 * up. The supervisor only keeps their descriptors open. It reads and writes none of them, so the
 * agent can neither block it nor give it bytes to parse.
 *
 * A screen process that ends or hangs is replaced. The command loses only its picture.
 */
#include <poll.h>

#include "gatekeeper/io/socket.h"
#include "runtime/base/clock.h"
#include "runtime/base/confined.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/rpc/request.h"
#include "runtime/supervisor/supervisor.h"
#include "runtime/wire/screen.h"

#define PING_MS 4000
#define REPLACE_MS 1000 /* so that an agent which can crash it cannot keep us busy */
#define FINISH_MS 2000

struct terminal {
    struct supervisor *supervisor;
    int master, job;       /* `job` is the channel of a held command, else -1 */
    struct client *client; /* who views it, or NULL */
    int view;              /* the screen process's end of that one's channel */
    struct gate_process screen;
    struct event *messages, *timer;
    bool was_heard;
};

static void tell(const struct terminal *terminal, uint32_t type, bool flag, int fd)
{
    message_send(terminal->screen.sandbox.channel, type, &flag, sizeof flag, &fd, fd >= 0);
}

static void screen_end(struct terminal *terminal)
{
    if (terminal->messages)
        event_free(pointer_take(&terminal->messages));
    init_end(&terminal->screen.sandbox);
}

/* False once it has ended, or has sent what it should not. */
static bool take_message(struct terminal *terminal)
{
    struct message message;
    char text[SCREEN_CHUNK];
    int got = confined_receive(terminal->screen.sandbox.channel, &message, text, sizeof text, NULL);
    if (got > 0 && message.type == SCREEN_LOG && terminal->job >= 0)
        log_append(terminal->supervisor->log, text, message.length);
    terminal->was_heard |= got > 0;
    return got > 0 || (got < 0 && errno == EAGAIN);
}

static void on_message(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct terminal *terminal = context;
    if (take_message(terminal))
        return;
    screen_end(terminal);
    timer_restart(terminal->timer, REPLACE_MS);
}

static int screen_start(struct terminal *terminal)
{
    timer_restart(terminal->timer, PING_MS);
    if (gate_restart(terminal->supervisor, &terminal->screen, "screen") < 0)
        return -1;
    int channel = terminal->screen.sandbox.channel;
    set_nonblocking(channel);
    terminal->messages =
        event_new(terminal->supervisor->base, channel, EV_READ | EV_PERSIST, on_message, terminal);
    event_add(terminal->messages, NULL);
    terminal->was_heard = true;
    /* The viewer first, so that it misses nothing. */
    if (terminal->client)
        tell(terminal, SCREEN_VIEWER, false, terminal->view);
    tell(terminal, SCREEN_SETUP, terminal->job >= 0, terminal->master);
    return 0;
}

static void on_timer(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct terminal *terminal = context;
    if (!terminal->messages || !terminal->was_heard) {
        screen_end(terminal);
        screen_start(terminal);
        return;
    }
    terminal->was_heard = false;
    tell(terminal, SCREEN_PING, false, -1);
    timer_restart(terminal->timer, PING_MS);
}

static void set_viewer(struct terminal *terminal, struct client *client, int view)
{
    if (terminal->client)
        terminal->client->terminal = NULL;
    confined_close(&terminal->view);
    terminal->client = client;
    terminal->view = view;
    if (client)
        client->terminal = terminal;
}

static void terminal_free(struct terminal *terminal)
{
    screen_end(terminal);
    set_viewer(terminal, NULL, -1);
    confined_close(&terminal->master);
    confined_close(&terminal->job);
    event_free(terminal->timer);
    free(terminal);
}

struct terminal *terminal_open(struct client *client, int master, int job, int view)
{
    struct terminal *terminal = allocate(1, sizeof *terminal);
    *terminal = (struct terminal){.supervisor = client->supervisor,
                                  .master = master,
                                  .job = job,
                                  .view = -1,
                                  .screen = {.sandbox = SANDBOX_INIT}};
    terminal->timer = evtimer_new(client->supervisor->base, on_timer, terminal);
    set_viewer(terminal, view >= 0 ? client : NULL, view);
    if (screen_start(terminal) == 0)
        return terminal;
    terminal_free(terminal);
    return NULL;
}

int terminal_attach(struct terminal *terminal, struct client *client, int view)
{
    scoped_fd channel = view;
    if (message_send(channel, VIEW_COMMAND, NULL, 0, (int[]){terminal->master, terminal->job}, 2) <
        0)
        return fail_errno(ERR_REQUEST_FAILED, "cannot pass on the command's terminal");
    json_auto_t *event = json_pack("{s:b}", "takenOver", true);
    if (terminal->client)
        value_send(terminal->client->connection, event, NULL, 0);
    set_viewer(terminal, client, fd_take(&channel));
    tell(terminal, SCREEN_VIEWER, true, terminal->view);
    return 0;
}

void terminal_leave(struct terminal *terminal)
{
    if (terminal && terminal->job >= 0)
        set_viewer(terminal, NULL, -1);
    else if (terminal)
        terminal_free(terminal);
}

const struct sandbox *terminal_screen(const struct terminal *terminal)
{
    return terminal && terminal->messages ? &terminal->screen.sandbox : NULL;
}

void terminal_finish(struct terminal *terminal)
{
    if (!terminal)
        return;
    tell(terminal, SCREEN_FINISH, false, -1);
    int64_t deadline = monotonic_ms() + FINISH_MS;
    for (int64_t left = FINISH_MS; terminal->messages && left > 0; left = deadline - monotonic_ms())
        if (wait_for_fd(terminal->screen.sandbox.channel, POLLIN, left) <= 0 ||
            !take_message(terminal))
            break;
    terminal_free(terminal);
}
