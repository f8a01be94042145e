/* The local form of each step of code.h, for a space whose project is on this machine. */
#pragma once

#include "runtime/client/code/code.h"

int transfer_plan(const struct store *store, struct space_spec *spec,
                  const struct project_options *options);
int transfer_bring_in(struct space *space);
int transfer_history(struct space *space);
int transfer_history_start(struct space *space);
int transfer_check_applied(struct space *space);
int transfer_next_steps(struct space *space);
int transfer_forget(struct space *space);

/* Fails if dotfiles of the user's home have come to be untracked files of the project. */
int project_check_home(const struct space *space);

/* Records that the project is on another machine, and cannot be reached from here. Gives -1. */
int fail_project_elsewhere(const struct space *space);
