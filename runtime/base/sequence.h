/*
 * Cuts a terminal's bytes into characters and control sequences, by the grammar of ECMA-48. It
 * knows where each begins and ends, and nothing of what it means.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum sequence_kind {
    SEQUENCE_UNFINISHED,
    SEQUENCE_CHARACTER, /* or a byte that is not UTF-8 */
    SEQUENCE_ESCAPE,
    SEQUENCE_CSI,
    SEQUENCE_STRING, /* OSC, DCS, APC, PM or SOS */
};

struct sequence {
    /* A terminal's replies may have 8-bit introducers, and only a terminator ends their strings. */
    bool from_terminal;
    enum sequence_kind open; /* what is under way; SEQUENCE_UNFINISHED between two */
    bool is_osc, after_escape;
    unsigned missing; /* bytes of a UTF-8 character */
    unsigned char previous;
    char text[256]; /* its beginning, not terminated */
    size_t length;  /* of that */
};

/* Gives the kind of what this byte completes, which is in `text` until the next call. */
enum sequence_kind sequence_add(struct sequence *sequence, unsigned char byte);

static inline bool sequence_is_open(const struct sequence *sequence)
{
    return sequence->open != SEQUENCE_UNFINISHED;
}

#define CSI_MOST_VALUES 16

struct csi {
    char leader, intermediate, final; /* 0 where there is none */
    size_t count;
    unsigned values[CSI_MOST_VALUES]; /* 0 where one is left out */
    bool is_part[CSI_MOST_VALUES];    /* it follows a colon */
};

/* Of a SEQUENCE_CSI. False for one that is malformed, or has too many or too large values. */
bool sequence_read_csi(const struct sequence *sequence, struct csi *csi);
