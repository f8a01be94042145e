/* The answer of sync.sh. All of it is the agent's word, and none of it names a file to read. */
#pragma once

#include "runtime/client/code/sync.h"

/* Fills in `head` and `conflicts`. Fails if the space has refused, and so changed nothing. */
int sync_read_report(struct sync *sync, const struct process *inside);
