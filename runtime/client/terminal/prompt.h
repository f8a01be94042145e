/* What the escape key opens: a question that waits, or else the offer to detach. */
#pragma once

#include "runtime/client/terminal/keys.h"
#include "runtime/host/store/store.h"

enum prompt_end {
    PROMPT_BACK,
    PROMPT_DETACH,
    PROMPT_LOST, /* the terminal is gone, or `interrupt` became readable */
};

/*
 * The terminal is raw, and nothing of the agent's may be written to it meanwhile. It is left as
 * after TERMINAL_ASIDE.
 */
enum prompt_end prompt_run(const struct space *space, struct keys *keys, bool may_detach,
                           int interrupt);
