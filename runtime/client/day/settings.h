/* The user's instructions, commands and skills for an agent, copied into a space's home. */
#pragma once

#include "policy/agent_verbs.h"
#include "runtime/host/store/store.h"

/* Now, as the times of files count it. */
int64_t settings_clock(void);

/*
 * Gives the number of files. One that the space has already is replaced only if the host's has
 * changed after `since`, so what the user wrote there lasts. What cannot be copied is a warning.
 */
size_t settings_bring(const struct space *space, const struct agent_verb *agent, int64_t since);
