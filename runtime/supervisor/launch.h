#pragma once

#include "runtime/host/store/store.h"

struct launch {
    const struct space *space;
    json_t *secrets;
    int starter; /* gets one answer: the space is verified, or why not */
    int locks;   /* holds LOCK_SUPERVISOR */
    int journal; /* or -1 */
    bool has_lifeline, maintenance;
};

/* In a fresh child of the CLI: becomes the space's supervisor. */
_Noreturn void supervisor_main(const struct launch *launch);
