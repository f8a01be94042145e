#include "runtime/client/terminal/console.h"

#include <poll.h>
#include <sys/eventfd.h>

#include "policy/rules.h"
#include "runtime/base/clock.h"
#include "runtime/base/confined.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/network/questions.h"
#include "runtime/client/terminal/prompt.h"
#include "runtime/wire/screen.h"

#define TYPED_LIMIT                                                              \
    (16 << 20) /* past it input is dropped, so that the escape key is still seen \
                */
#define WITHHOLD_MS 25
#define MARK_PATIENCE_MS 2000
#define DRAIN_PATIENCE_MS 2000
#define DRAIN_LIMIT 4096 /* messages */
#define LOOK_PAUSE_MS 250
#define RING_PAUSE_MS 10000
#define BELOW "\r\n\033[J"

int console_open(struct console *console, const struct space *space, int master, int view,
                 bool is_held)
{
    *console = (struct console){
        .space = space,
        .master = master,
        .view = view,
        .interrupt = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK),
        .is_held = is_held,
        .questions = rules_ask(space->spec.network.rules) ? questions_watch(space) : -1,
        .keys = KEYS_INIT,
        .typed = evbuffer_new(),
        .withheld = evbuffer_new(),
    };
    if (console->interrupt < 0 || !console->typed || !console->withheld ||
        set_nonblocking(master) < 0 || set_nonblocking(view) < 0)
        return fail_errno(ERR_COMMAND_SPAWN_FAILED, "cannot attach the terminal");
    return 0;
}

static void show(struct console *console, const char *bytes, size_t length)
{
    console->is_lost |= write_all(STDOUT_FILENO, bytes, length) < 0;
}

static void take_output(struct console *console)
{
    struct message message;
    char bytes[SCREEN_CHUNK];
    int got = confined_receive(console->view, &message, bytes, sizeof bytes, NULL);
    console->view_ended = got == 0 || (got < 0 && errno != EAGAIN);
    console->is_marked = got > 0 && message.type == VIEW_MARK;
    if (got > 0 && message.type == VIEW_OUTPUT)
        show(console, bytes, message.length);
}

/* Time that a slow terminal takes does not count. */
static void take_output_until(struct console *console, int quiet_ms, int64_t patience, bool to_mark)
{
    console->is_marked = false;
    for (int left = DRAIN_LIMIT; left > 0 && patience > 0; left--) {
        int64_t began = monotonic_ms();
        if (console->view_ended || (to_mark && console->is_marked) ||
            wait_for_fd(console->view, POLLIN, quiet_ms) <= 0)
            return;
        patience -= monotonic_ms() - began;
        take_output(console);
    }
}

void console_drain(struct console *console, int quiet_ms)
{
    take_output_until(console, quiet_ms, DRAIN_PATIENCE_MS, false);
}

static void look_at_questions(struct console *console)
{
    struct questions questions = {0};
    if (!questions_changed(console->questions))
        fd_close(&console->questions);
    else
        questions_list(console->space, &questions);
    int64_t now = monotonic_ms();
    if (questions.count > console->known && now >= console->ring_after) {
        console->ring_after = now + RING_PAUSE_MS;
        show(console, "\a", 1);
    }
    console->known = questions.count;
    console->look_after = now + LOOK_PAUSE_MS;
    char text[NOTICE_SIZE] = "";
    if (questions.count == 1)
        text_put(text, sizeof text, " spacerun: allow %s? " ESCAPE_KEY_NAME " ",
                 questions.list[0].target.host);
    else if (questions.count > 1)
        text_put(text, sizeof text, " spacerun: %zu questions wait. " ESCAPE_KEY_NAME " ",
                 questions.count);
    message_send(console->view, VIEW_NOTICE, text, strlen(text), NULL, 0);
}

/* G18: the agent's output stays in its channel, and no key is passed on, until this returns. */
static bool open_prompt(struct console *console)
{
    message_send(console->view, VIEW_ASK_MARK, NULL, 0, NULL, 0);
    take_output_until(console, MARK_PATIENCE_MS, MARK_PATIENCE_MS, true);
    enum prompt_end end =
        prompt_run(console->space, &console->keys, console->is_held, console->interrupt);
    console->is_lost |= end == PROMPT_LOST && console->is_held;
    return end == PROMPT_DETACH;
}

static void pass_withheld(struct console *console)
{
    if (evbuffer_get_length(console->typed) < TYPED_LIMIT)
        evbuffer_add_buffer(console->typed, console->withheld);
    evbuffer_drain(console->withheld, SIZE_MAX);
}

/* True for the escape key. */
static bool take_byte(struct console *console, unsigned char byte)
{
    const struct sequence *sequence = &console->keys.sequence;
    if (byte == '\033')
        pass_withheld(console);
    struct key key = keys_add(&console->keys, byte);
    if (key.character == ESCAPE_KEY) {
        evbuffer_drain(console->withheld, SIZE_MAX);
        return !key.is_release;
    }
    if (key.character > 0)
        console->observe(&(char){(char)key.character}, 1);
    if (byte != ESCAPE_KEY || console->keys.in_paste)
        evbuffer_add(console->withheld, &byte, 1);
    if ((sequence->open != SEQUENCE_ESCAPE && sequence->open != SEQUENCE_CSI) ||
        sequence->length == sizeof sequence->text)
        pass_withheld(console);
    return false;
}

/* True when the user has detached. What came in one piece with the escape key is dropped. */
static bool take_input(struct console *console)
{
    unsigned char bytes[4096];
    ssize_t got = read(STDIN_FILENO, bytes, sizeof bytes);
    console->input_ended = got == 0 || (got < 0 && errno != EAGAIN);
    keys_arrive(&console->keys);
    for (ssize_t i = 0; i < got; i++) {
        if (!take_byte(console, bytes[i]))
            continue;
        while (++i < got)
            keys_add(&console->keys, bytes[i]);
        return open_prompt(console);
    }
    return false;
}

/* Nothing more came, so it was the Esc key. */
static void give_up_withholding(struct console *console)
{
    pass_withheld(console);
    if (console->keys.sequence.open == SEQUENCE_ESCAPE)
        console->keys.sequence.open = SEQUENCE_UNFINISHED;
}

static int sooner(int wait_ms, int64_t time)
{
    int64_t left = time - monotonic_ms();
    left = left < 0 ? 0 : left > INT32_MAX ? INT32_MAX : left;
    return wait_ms >= 0 && wait_ms < left ? wait_ms : (int)left;
}

bool console_serve(struct console *console, int first, int second, int64_t until)
{
    enum {
        FIRST,
        SECOND,
        INTERRUPT,
        INPUT,
        VIEW,
        MASTER,
        QUESTIONS
    };
    while (!console->is_held || !(console->is_lost || console->input_ended)) {
        bool withholds = evbuffer_get_length(console->withheld) > 0,
             may_look = monotonic_ms() >= console->look_after;
        struct pollfd watched[] = {
            [FIRST] = {first, POLLIN, 0},
            [SECOND] = {second, POLLIN, 0},
            [INTERRUPT] = {console->is_held ? console->interrupt : -1, POLLIN, 0},
            [INPUT] = {console->input_ended ? -1 : STDIN_FILENO, POLLIN, 0},
            [VIEW] = {console->view_ended ? -1 : console->view, POLLIN, 0},
            [MASTER] = {evbuffer_get_length(console->typed) ? console->master : -1, POLLOUT, 0},
            [QUESTIONS] = {may_look ? console->questions : -1, POLLIN, 0},
        };
        int wait_ms = until ? sooner(-1, until) : -1;
        if (withholds)
            wait_ms = sooner(wait_ms, console->keys.last_input + WITHHOLD_MS);
        if (poll(watched, COUNT(watched),
                 may_look ? wait_ms : sooner(wait_ms, console->look_after)) < 0)
            continue;
        if (watched[FIRST].revents || watched[SECOND].revents || (until && monotonic_ms() >= until))
            return true;
        if (watched[INTERRUPT].revents || (watched[INPUT].revents && take_input(console)))
            break;
        if (withholds && monotonic_ms() >= console->keys.last_input + WITHHOLD_MS &&
            wait_for_fd(STDIN_FILENO, POLLIN, 0) == 0)
            give_up_withholding(console);
        if (evbuffer_get_length(console->typed) &&
            ((evbuffer_write(console->typed, console->master) < 0 && errno != EAGAIN) ||
             watched[MASTER].revents & POLLHUP))
            evbuffer_drain(console->typed, SIZE_MAX);
        if (watched[VIEW].revents)
            take_output(console);
        if (watched[QUESTIONS].revents)
            look_at_questions(console);
    }
    return false;
}

void console_close(struct console *console)
{
    if (!console->space)
        return;
    show(console, TERMINAL_TIDY, strlen(TERMINAL_TIDY));
    /* What follows goes below the cursor's line, in place of the rest of an inline program. */
    if (console->has_left)
        show(console, BELOW, strlen(BELOW));
    confined_close(&console->view);
    fd_close(&console->interrupt);
    fd_close(&console->questions);
    evbuffer_free(console->typed);
    evbuffer_free(console->withheld);
    console->space = NULL;
}
