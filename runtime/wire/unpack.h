/*
 * What `image import` and libexec/spacerun/unpack say to each other. The helper starts in the
 * folder that becomes its root, reads stdin, and sends one report on UNPACK_CHANNEL:
 *
 *   unpack decompress                  writes the plain stream to stdout
 *   unpack archive BYTES ENTRIES       extracts a tar, within those caps
 *   unpack layer BYTES ENTRIES         the same, over earlier layers and with whiteouts
 */
#pragma once

#include <stdint.h>

#include "runtime/base/error.h"

#define UNPACK_CHANNEL 3
#define OPEN_FOLDERS_SIZE 4096

/* The report's message type. */
enum unpack_outcome {
    UNPACK_DONE,
    UNPACK_INVALID,
    UNPACK_UNSAFE,
    UNPACK_TOO_LARGE,
    UNPACK_FAILED,
    UNPACK_UNCONFINED,
    UNPACK_OUTCOME_COUNT,
};

static inline enum error_code unpack_error_code(enum unpack_outcome outcome)
{
    static const enum error_code codes[UNPACK_OUTCOME_COUNT] = {
        [UNPACK_INVALID] = ERR_IMAGE_INVALID,        [UNPACK_UNSAFE] = ERR_IMAGE_UNSAFE,
        [UNPACK_TOO_LARGE] = ERR_IMAGE_TOO_LARGE,    [UNPACK_FAILED] = ERR_IMAGE_UNPACK_FAILED,
        [UNPACK_UNCONFINED] = ERR_UNPACK_UNCONFINED,
    };
    return codes[outcome];
}

struct unpack_amount {
    uint64_t bytes, entries;
};

struct unpack_report {
    struct unpack_amount used;
    char message[1024];
    char open_folders[OPEN_FOLDERS_SIZE]; /* writable for any user: a path on each line */
};
