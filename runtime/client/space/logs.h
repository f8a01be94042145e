/* Reading the main process's output, which the supervisor keeps in `log.1` and `log`. */
#pragma once

#include <stdint.h>

#include "runtime/host/store/store.h"

#define ALL_LINES UINT64_MAX

struct log_options {
    bool follow;      /* until the space stops */
    int until_hangup; /* or until this descriptor's other end has gone */
    uint64_t last_lines;
    /* Gets each piece. It may shorten *length, and the rest then comes again. */
    int (*take)(const struct log_options *options, const char *text, size_t *length,
                bool more_follows);
};

int logs_read(const struct space *space, const struct log_options *options);
