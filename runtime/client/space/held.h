/*
 * A held command is a space's main command that needs no caller: its output goes to the log, and
 * the supervisor keeps its terminal. The space stops when it ends, and records its exit code.
 */
#pragma once

#include "runtime/client/space/session.h"

#define HELD_DETACHED \
    SESSION_LEFT /* the user left, the terminal was lost, or another attach took over */

/*
 * In a running space that was started with no lifeline, and has had no main command since. Of
 * `command`, it reads argv, env, workdir, timeout_ms and terminal. Nothing is written to the
 * record.
 */
int held_start(const struct space *space, const struct command *command);

/* Whether the space runs, with a main command that has not ended; and with one that is held. */
bool main_is_alive(const struct space *space);
bool held_is_alive(const struct space *space);

/*
 * Redraws the command's screen on the caller's terminal and joins the two. Gives HELD_DETACHED, or
 * the command's status once the space has stopped. Do not hold the space's lock meanwhile.
 * Of a command with no terminal, it passes on the output.
 */
int held_attach(const struct space *space);

/*
 * Both, with no redraw: what is on the terminal stays, and the command's first queries reach the
 * real terminal. It unlocks the space once the command runs. The caller must be on a terminal.
 */
int held_run(struct space *space, const struct command *command);

/* To the main command's own process, held or not. SIGKILL stops the space, and waits for that. */
int main_signal(const struct space *space, int number);
