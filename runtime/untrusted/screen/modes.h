/* What a program has switched on in its terminal. libvterm knows few of these, and tells none. */
#pragma once

#include <stdio.h>

#include "runtime/base/sequence.h"

#define KEYBOARD_DEPTH 8

struct modes {
    unsigned long changed; /* a bit for each private mode that is not as at first */
    bool alternate, keypad, insert, shifted;
    char charsets[2];
    unsigned cursor_shape, other_keys;
    unsigned top, bottom; /* of the scrolling region, from 1; 0: the screen's edge */
    struct keyboard {
        unsigned flags[KEYBOARD_DEPTH]; /* the kitty protocol's stack */
        unsigned depth;
    } keyboards[2]; /* of the main screen and the alternate one */
};

void modes_note_csi(struct modes *modes, const struct csi *csi);
void modes_note_other(struct modes *modes, const struct sequence *sequence);

bool modes_count_from_region(const struct modes *modes);

/* Both follow TERMINAL_ASIDE. The first moves the cursor, and the second does not. */
void modes_write_region(const struct modes *modes, FILE *out);
void modes_write(const struct modes *modes, FILE *out);

void keyboard_write(const struct keyboard *keyboard, FILE *out);
