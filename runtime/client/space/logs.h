/* Reading the main process's output, which the supervisor keeps in `log.1` and `log`. */
#pragma once

#include <stdint.h>

#include "runtime/host/store/store.h"

#define ALL_LINES UINT64_MAX

struct log_options {
    bool follow; /* until the space stops */
    bool json;   /* {output}: once, or a line for each piece when following */
    uint64_t last_lines;
};

int logs_print(const struct space *space, const struct log_options *options);
