/*
 * G18. The agent has written to this terminal until a moment ago, so both what it shows and what it
 * is about to send may be the agent's. Before a key counts:
 *
 *   1. The terminal is reset, and the text gets colours that no palette changes.
 *   2. It must report eight random places of the cursor. It replies in order, so by then every
 *      reply to the agent has come, and has been dropped.
 *   3. The question must have been on show for a moment with no key pressed. A false one could
 *      otherwise say "press Ctrl-] and then p".
 *
 * The answer is a key that arrives alone, and applies to the copy of the question that was drawn.
 */
#include "runtime/client/terminal/prompt.h"

#include <poll.h>
#include <stdarg.h>
#include <sys/random.h>

#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/network/questions.h"
#include "runtime/wire/screen.h"

#define READING_MS 500
#define LINGER_MS 300
#define LONE_ESC_MS 50
#define SLOW_TERMINAL_MS 2000

/* One random byte names a place. */
#define PLACE_COLUMNS 32

#define COLOURS "\033[0;38;2;238;238;238;48;2;18;18;18m"
#define NEW_PAGE COLOURS "\033[H\033[2J"
/* It also takes away pictures, asks for UTF-8, and has pastes marked. */
#define OPENING TERMINAL_ASIDE "\033_Ga=d,q=2\033\\\033%G\033[?2004h\033[?25l"

enum {
    INPUT_LOST = -3,
    INPUT_NONE,  /* in that time */
    INPUT_OTHER, /* than one key alone */
};

struct prompt {
    const struct space *space;
    struct keys *keys;
    bool may_detach;
    int interrupt;
    uint64_t places; /* the last eight that the terminal has reported */
    uint64_t wanted;
    bool is_in_step;
};

static void PRINTF(1) show(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    char text[4096];
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    write_all(STDOUT_FILENO, text, strlen(text));
}

static void note_place(struct prompt *prompt)
{
    struct csi csi;
    if (!sequence_read_csi(&prompt->keys->sequence, &csi) || csi.final != 'R')
        return;
    unsigned place = (csi.values[0] - 1) * PLACE_COLUMNS + csi.values[1] - 1;
    prompt->places = prompt->places << 8 | (uint8_t)place;
    prompt->is_in_step |= prompt->places == prompt->wanted;
}

/* Gives a character, or one of INPUT_*. */
static int next_input(struct prompt *prompt, int timeout_ms)
{
    struct pollfd watched[] = {{STDIN_FILENO, POLLIN, 0}, {prompt->interrupt, POLLIN, 0}};
    int ready = poll(watched, COUNT(watched), timeout_ms);
    if (ready <= 0)
        return ready == 0 ? INPUT_NONE : INPUT_OTHER;
    unsigned char bytes[4096];
    ssize_t got = watched[1].revents ? 0 : read(STDIN_FILENO, bytes, sizeof bytes);
    if (got <= 0)
        return got < 0 && errno == EAGAIN ? INPUT_OTHER : INPUT_LOST;
    keys_arrive(prompt->keys);
    struct key key = {0};
    for (ssize_t i = 0; i < got; i++)
        if ((key = keys_add(prompt->keys, bytes[i])).kind == SEQUENCE_CSI)
            note_place(prompt);
    if (got == 1 && *bytes == '\033' && wait_for_fd(STDIN_FILENO, POLLIN, LONE_ESC_MS) == 0) {
        *prompt->keys = (struct keys)KEYS_INIT;
        return *bytes;
    }
    return got == 1 && key.character >= 0 ? key.character : INPUT_OTHER;
}

static bool means_back(int input)
{
    return input == '\033' || input == 'q' || input == '\003';
}

/* Each of the waits below gives INPUT_NONE when it is over, or the input that closes the prompt. */
static bool closes(const struct prompt *prompt, int input)
{
    return input == INPUT_LOST || means_back(input) ||
           (input == 'd' && prompt->may_detach && prompt->is_in_step);
}

static int await_terminal(struct prompt *prompt)
{
    if (getrandom(&prompt->wanted, sizeof prompt->wanted, 0) != sizeof prompt->wanted)
        return '\033';
    for (int shift = 56; shift >= 0; shift -= 8) {
        uint8_t place = (uint8_t)(prompt->wanted >> shift);
        show("\033[%d;%dH\033[6n", place / PLACE_COLUMNS + 1, place % PLACE_COLUMNS + 1);
    }
    for (int patience = SLOW_TERMINAL_MS; !prompt->is_in_step;) {
        int input = next_input(prompt, patience);
        if (closes(prompt, input))
            return input;
        if (input != INPUT_NONE)
            continue;
        patience = -1;
        show(NEW_PAGE "spacerun needs a terminal of at least 32 by 8 that reports its cursor.\r\n"
                      "From another one, `spacerun requests` lists the questions.\r\n"
                      "Esc goes back.");
    }
    return INPUT_NONE;
}

static int await_quiet(struct prompt *prompt, int quiet_ms)
{
    int input;
    while ((input = next_input(prompt, quiet_ms)) != INPUT_NONE && !closes(prompt, input))
        continue;
    return input;
}

static int await_key(struct prompt *prompt, const char *choices)
{
    show("%s  Esc  back", prompt->may_detach ? "  d    detach, and leave it running\r\n" : "");
    for (;;) {
        int input = next_input(prompt, -1);
        if (closes(prompt, input) || (input > 0 && strchr(choices, input)))
            return input;
    }
}

static void show_heading(const struct prompt *prompt)
{
    const char *name = space_label(prompt->space, "name") ?: prompt->space->id;
    scoped_free char *shown = text_escape(name, strlen(name), "");
    show(NEW_PAGE "spacerun: space %s\r\n\n", shown);
}

static int ask(struct prompt *prompt, const struct questions *questions, size_t index)
{
    const struct target *target = &questions->list[index].target;
    const struct space_project *project = &prompt->space->spec.project;
    bool has_project = project->present && !project->far, has_more = questions->count > 1;
    show_heading(prompt);
    if (has_more)
        show("Question %zu of %zu. ", index + 1, questions->count);
    show("Allow a connection to \033[1m%s" COLOURS " port %u?\r\n\n", target->host, target->port);
    if (questions->list[index].has_grant)
        show("Its grant works without this. A tunnel would let the agent use other keys.\r\n\n");
    int input = await_quiet(prompt, READING_MS);
    if (input != INPUT_NONE)
        return input;
    show("  o    once\r\n  s    for this space\r\n%s  n    no\r\n%s",
         has_project ? "  p    always for this project\r\n" : "",
         has_more ? "  Tab  the next question\r\n" : "");
    return await_key(prompt, has_project ? "osnp\t" : "osn\t");
}

static int answer(struct prompt *prompt, const struct target *target, int key)
{
    enum reply reply = key == 'o'   ? REPLY_ONCE
                       : key == 's' ? REPLY_SPACE
                       : key == 'p' ? REPLY_PROJECT
                                    : REPLY_NO;
    scoped(space_close) struct space space = SPACE_INIT;
    if (space_open(prompt->space->store, prompt->space->id, &space) == 0 &&
        question_answer(&space, target, reply) == 0)
        return INPUT_NONE;
    const char *message = last_error()->message;
    scoped_free char *shown = text_escape(message, strlen(message), "");
    show_heading(prompt);
    show("The answer was not taken: %s\r\n\n", shown);
    return await_key(prompt, "");
}

static int converse(struct prompt *prompt)
{
    struct questions questions = {0};
    int input = await_terminal(prompt);
    if (input != INPUT_NONE)
        return input;
    if (questions_list(prompt->space, &questions) < 0 || questions.count == 0) {
        show_heading(prompt);
        show("No question waits.\r\n\n");
        return await_key(prompt, "");
    }
    size_t index = 0;
    while ((input = ask(prompt, &questions, index)) == '\t')
        index = (index + 1) % questions.count;
    return closes(prompt, input) ? input : answer(prompt, &questions.list[index].target, input);
}

enum prompt_end prompt_run(const struct space *space, struct keys *keys, bool may_detach,
                           int interrupt)
{
    struct prompt prompt = {space, keys, may_detach, .interrupt = interrupt};
    show("%s", OPENING NEW_PAGE);
    int input = converse(&prompt), late = input;
    /* The key may repeat, or be followed by Enter out of habit. Neither is for the agent. */
    while (late != INPUT_LOST && (late = next_input(&prompt, LINGER_MS)) != INPUT_NONE)
        continue;
    show(TERMINAL_ASIDE);
    return late == INPUT_LOST ? PROMPT_LOST : input == 'd' ? PROMPT_DETACH : PROMPT_BACK;
}
