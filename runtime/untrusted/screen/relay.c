/*
 * A slow viewer slows the command, as a terminal would. But one that takes nothing may be behind a
 * dead link, so a held command then goes on without it, and it gets a redraw if it ever returns.
 */
#include "runtime/untrusted/screen/relay.h"

#include <poll.h>
#include <sys/ioctl.h>
#include <sys/queue.h>
#include <sys/socket.h>

#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/message.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/untrusted/screen/model.h"
#include "runtime/wire/screen.h"

#define STALL_MS 2000
#define BACKLOG_LIMIT (1 << 20)
#define LAST_CHUNKS 8 /* more than a terminal holds */

struct piece {
    STAILQ_ENTRY(piece) link;
    uint32_t type;
    size_t length;
    char bytes[];
};

struct relay {
    int supervisor, master, viewer;
    bool is_held, has_ended, owes_return;
    struct model model;
    STAILQ_HEAD(, piece) backlog;
    size_t backlog_bytes;
    int64_t last_ready; /* when the viewer last had room */
    bool is_behind;     /* it has missed output */
    char notice[NOTICE_SIZE];
    bool shows_notice;
    FILE *out; /* for the viewer, until the end of this turn */
    char *text;
    size_t length;
};

static void drop_first(struct relay *relay)
{
    struct piece *piece = STAILQ_FIRST(&relay->backlog);
    STAILQ_REMOVE_HEAD(&relay->backlog, link);
    relay->backlog_bytes -= sizeof *piece + piece->length;
    free(piece);
}

static void drop_backlog(struct relay *relay)
{
    while (!STAILQ_EMPTY(&relay->backlog))
        drop_first(relay);
    rewind(relay->out);
    relay->shows_notice = false;
}

static void queue(struct relay *relay, uint32_t type, const char *bytes, size_t length)
{
    if (relay->viewer < 0 || relay->is_behind)
        return;
    struct piece *piece = allocate(1, sizeof *piece + length);
    piece->type = type;
    piece->length = length;
    memcpy(piece->bytes, bytes, length);
    STAILQ_INSERT_TAIL(&relay->backlog, piece, link);
    relay->backlog_bytes += sizeof *piece + length;
}

static void queue_output(struct relay *relay)
{
    fflush(relay->out);
    for (size_t at = 0; at < relay->length; at += SCREEN_CHUNK)
        queue(relay, VIEW_OUTPUT, relay->text + at,
              relay->length - at < SCREEN_CHUNK ? relay->length - at : SCREEN_CHUNK);
    rewind(relay->out);
}

static void send_backlog(struct relay *relay)
{
    queue_output(relay);
    for (const struct piece *piece; (piece = STAILQ_FIRST(&relay->backlog)); drop_first(relay))
        if (message_send(relay->viewer, piece->type, piece->bytes, piece->length, NULL, 0) < 0)
            return;
    if (relay->has_ended && !relay->is_behind)
        shutdown(relay->viewer, SHUT_WR);
}

static void hide_notice(struct relay *relay)
{
    if (relay->shows_notice)
        draw_over_notice(&relay->model, relay->out);
    relay->shows_notice = false;
}

static void follow_size(struct relay *relay)
{
    struct winsize size;
    if (ioctl(relay->master, TIOCGWINSZ, &size) == 0)
        model_resize(&relay->model, size.ws_row, size.ws_col);
}

/* With nobody attached, a command that asks where the cursor is would wait for ever. */
static void reply(const char *bytes, size_t length, void *context)
{
    const struct relay *relay = context;
    if (relay->viewer < 0 || relay->is_behind)
        (void)!write(relay->master, bytes, length);
}

/* With the line ends that the command wrote, before its terminal added a return to each. */
static void write_log(struct relay *relay, const char *bytes, size_t length)
{
    char text[SCREEN_CHUNK];
    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        if (relay->owes_return && bytes[i] != '\n')
            text[used++] = '\r';
        if (!(relay->owes_return = bytes[i] == '\r'))
            text[used++] = bytes[i];
    }
    message_send(relay->supervisor, SCREEN_LOG, text, used, NULL, 0);
}

static bool read_command(struct relay *relay)
{
    char bytes[SCREEN_CHUNK - 1];
    size_t length = 0;
    ssize_t got = 1;
    while (length < sizeof bytes &&
           (got = read(relay->master, bytes + length, sizeof bytes - length)) > 0)
        length += (size_t)got;
    relay->has_ended |= got == 0 || (got < 0 && errno != EAGAIN);
    hide_notice(relay);
    /* ENQ has a terminal type its answerback text, with nothing to tell that from keys. */
    for (size_t i = 0; i < length; i++)
        if (bytes[i] != '\005')
            putc_unlocked(bytes[i], relay->out);
    /* The output is on its way before libvterm can fail on it. */
    send_backlog(relay);
    if (relay->is_held && length > 0)
        write_log(relay, bytes, length);
    follow_size(relay);
    model_feed(&relay->model, bytes, length);
    return length > 0;
}

static void redraw(struct relay *relay)
{
    relay->is_behind = relay->shows_notice = false;
    follow_size(relay);
    draw_all(&relay->model, relay->out);
}

static void welcome(struct relay *relay)
{
    scoped(message_close) struct message message;
    struct winsize size;
    if (message_receive(relay->viewer, &message, &size, sizeof size) > 0 &&
        message.type == VIEW_SIZE)
        ioctl(relay->master, TIOCSWINSZ, &size);
    redraw(relay);
}

static void replace_viewer(struct relay *relay, int viewer)
{
    drop_backlog(relay);
    fd_close(&relay->viewer);
    relay->viewer = viewer;
    relay->is_behind = false;
    relay->last_ready = monotonic_ms();
    *relay->notice = '\0';
}

static void serve_viewer(struct relay *relay)
{
    scoped(message_close) struct message message;
    char text[NOTICE_SIZE] = "";
    if (message_receive(relay->viewer, &message, text, sizeof text - 1) <= 0) {
        replace_viewer(relay, -1);
        return;
    }
    hide_notice(relay);
    follow_size(relay);
    if (message.type == VIEW_NOTICE) {
        memcpy(relay->notice, text, sizeof text);
    } else if (message.type == VIEW_ASK_MARK) {
        queue_output(relay);
        queue(relay, VIEW_MARK, "", 0);
        draw_after_aside(&relay->model, relay->out);
    }
}

/* False when it is time to end. */
static bool serve_supervisor(struct relay *relay)
{
    scoped(message_close) struct message message;
    bool flag = false;
    if (message_receive(relay->supervisor, &message, &flag, sizeof flag) <= 0)
        return false;
    if (message.type == SCREEN_SETUP && message.fd_count == 1) {
        relay->is_held = flag;
        set_nonblocking(relay->master = fd_take(&message.fds[0]));
    } else if (message.type == SCREEN_VIEWER && message.fd_count == 1) {
        replace_viewer(relay, fd_take(&message.fds[0]));
        set_nonblocking(relay->viewer);
        if (flag)
            welcome(relay);
    } else if (message.type == SCREEN_PING) {
        message_send(relay->supervisor, SCREEN_PING, NULL, 0, NULL, 0);
    }
    return message.type != SCREEN_FINISH;
}

/* A socket counts as full at a quarter of its size, so the rest has room for the last output. */
static bool viewer_has_room(const struct relay *relay)
{
    return relay->viewer < 0 ||
           (STAILQ_EMPTY(&relay->backlog) && wait_for_fd(relay->viewer, POLLOUT, 0) > 0);
}

static bool serve_once(struct relay *relay)
{
    bool has_room = viewer_has_room(relay);
    if (has_room)
        relay->last_ready = monotonic_ms();
    if (has_room && relay->is_behind)
        redraw(relay);
    if (*relay->notice && !relay->shows_notice && !relay->has_ended)
        relay->shows_notice = draw_notice(&relay->model, relay->notice, relay->out);
    send_backlog(relay);

    int64_t patience = relay->last_ready + STALL_MS - monotonic_ms();
    bool goes_on = has_room || (relay->is_held && patience <= 0);
    bool awaits_room = !has_room || !STAILQ_EMPTY(&relay->backlog);
    struct pollfd watched[] = {
        {relay->supervisor, POLLIN, 0},
        {relay->viewer, (short)(POLLIN | (awaits_room ? POLLOUT : 0)), 0},
        {goes_on && !relay->has_ended ? relay->master : -1, POLLIN, 0},
    };
    poll(watched, COUNT(watched), goes_on || !relay->is_held ? -1 : (int)patience);
    if (has_room || watched[1].revents & POLLOUT)
        relay->last_ready = monotonic_ms();
    if (watched[0].revents)
        return serve_supervisor(relay);
    if (watched[1].revents & ~POLLOUT)
        serve_viewer(relay);
    if (watched[2].revents && !has_room && relay->backlog_bytes > BACKLOG_LIMIT) {
        drop_backlog(relay);
        relay->is_behind = true;
    }
    if (watched[2].revents)
        read_command(relay);
    return true;
}

int screen_serve(int supervisor)
{
    static struct relay relay = {.master = -1, .viewer = -1};
    relay.supervisor = supervisor;
    relay.out = text_stream(&relay.text, &relay.length);
    STAILQ_INIT(&relay.backlog);
    model_init(&relay.model, reply, &relay);
    while (serve_once(&relay))
        continue;
    for (int i = 0; i < LAST_CHUNKS && read_command(&relay); i++)
        continue;
    return EXIT_SUCCESS;
}
