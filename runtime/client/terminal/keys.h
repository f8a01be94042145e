/*
 * G18. What comes from the user's terminal is keys, pastes, and replies to the agent's queries.
 * A reply is always a control sequence or string, so this tells the three apart.
 */
#pragma once

#include <stdint.h>

#include "runtime/base/sequence.h"

#define ESCAPE_KEY 0x1d
#define ESCAPE_KEY_NAME "Ctrl-]"

struct keys {
    struct sequence sequence;
    bool in_paste;
    int64_t last_input;
};
#define KEYS_INIT                            \
    {                                        \
        .sequence = {.from_terminal = true } \
    }

struct key {
    enum sequence_kind kind; /* of what the byte has completed */
    /* The character of a key, outside any paste; a control character for one with Ctrl. Or -1. */
    int character;
    bool is_release;
};

/* Before the bytes of each read. Alt-] looks like the start of a string, which a pause then ends.
 */
void keys_arrive(struct keys *keys);

struct key keys_add(struct keys *keys, unsigned char byte);
