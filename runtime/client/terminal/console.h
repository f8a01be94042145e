/*
 * The user's raw terminal, joined to a command's through a screen process. Keys go straight to the
 * command, except the escape key. It rings and shows a notice while a question waits.
 */
#pragma once

#include <event2/buffer.h>

#include "runtime/client/terminal/keys.h"
#include "runtime/host/store/store.h"

struct console {
    const struct space *space;
    int master, view;
    int interrupt; /* an eventfd: a signal has asked this process to end */
    bool is_held;
    void (*observe)(const char *typed, size_t length); /* gets each key; for the caller to set */

    int questions;      /* or -1 */
    size_t known;       /* how many waited when we last looked */
    int64_t look_after; /* a flood of questions is looked at only so often */
    int64_t ring_after;
    struct keys keys;
    struct evbuffer *typed;    /* for the command, which may not be reading */
    struct evbuffer *withheld; /* the start of what may be the escape key */
    bool input_ended, view_ended, is_lost, is_marked, has_left;
};

/* Takes over `view`. */
int console_open(struct console *console, const struct space *space, int master, int view,
                 bool is_held);

/*
 * Serves until that time, or until one of the two is readable. They may be 0 and -1. False, only
 * for a held command, when the user has detached or the terminal is lost.
 */
bool console_serve(struct console *console, int first, int second, int64_t until);

/* Shows output until there has been none for that long, within bounds. */
void console_drain(struct console *console, int quiet_ms);

/* Leaves the terminal as a shell expects it. */
void console_close(struct console *console);
