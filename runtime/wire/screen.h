/*
 * A screen process reads a command's terminal, passes the output to a viewer, and keeps a model
 * from which it can draw it again. It parses the agent's bytes, so all that it sends is the
 * agent's.
 */
#pragma once

#define SCREEN_CHUNK 32768 /* the largest body */
#define NOTICE_SIZE 320

enum screen_message {
    /* supervisor to screen process */
    SCREEN_SETUP = 1, /* bool is_held; fds: the terminal's master */
    SCREEN_VIEWER,    /* bool redraw; fds: a channel, in place of any earlier one */
    SCREEN_FINISH,    /* the command is gone: pass on the rest, and end */
    SCREEN_PING,      /* and back */
    /* screen process to supervisor */
    SCREEN_LOG,
    /* on a viewer's channel, from the supervisor, before the screen process has it */
    VIEW_COMMAND, /* fds: the master, and the command's channel */
    /* from the screen process */
    VIEW_OUTPUT,
    VIEW_MARK, /* the output that follows brings the screen back after TERMINAL_ASIDE */
    /* to it */
    VIEW_SIZE, /* struct winsize: waits there first, for a redraw */
    VIEW_ASK_MARK,
    VIEW_NOTICE, /* text to keep in a corner; none takes it away */
};

/* Ends a sequence or string that was left open, and the modes in which a terminal shows nothing. */
#define TERMINAL_WAKE                                                                \
    "\030\033\\\033\\"                /* tmux takes an open ESC and ours for data */ \
    "\033[4i\033\003\033<\033[?2026l" /* printing, Tektronix, VT52, synchronized output */

/* What a terminal keeps apart for each of its two screens, or saves with the cursor. */
#define TERMINAL_PLAIN_TEXT "\033[<99u\033[=0u\033[>4;0m\033(B\033)B\017\033[?6l\033[?7h\033[0m"

/* To an empty alternate screen with the usual modes. It saves the cursor of the main one. */
#define TERMINAL_ASIDE                                                                           \
    TERMINAL_WAKE "\033[?1049h" TERMINAL_PLAIN_TEXT "\033[?69l\033[r\033[2l\033[4l\033>\033 F"   \
                  "\033[?1;5;9;66;2004;2031;2048l\033[?1000;1002;1003;1004;1005;1006;1015;1016l" \
                  "\033[0 q\033[?25h\033[H\033[2J"

/* From either screen to the main one, as a shell expects it. */
#define TERMINAL_TIDY TERMINAL_ASIDE "\033[?1049l\033[<99u\033[=0u\033(B\033)B\017\033[?7h\033[0m"
