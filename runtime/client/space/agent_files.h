/* Puts the files of policy/agents.h into a space's home. */
#pragma once

#include "runtime/host/store/store.h"

/*
 * For the agents whose grant the space has. It tries every file, and fails if one could not be
 * written. The agent can cause that, so it is no reason to refuse a command.
 */
int agent_files_write(const struct space *space, bool on_terminal);
