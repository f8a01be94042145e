/*
 * Whether a space holds work that waits for `apply`. Finding out takes a start and git, so each
 * verb that does leaves a note. It is made only while none of the agent's programs run, and goes
 * before any can.
 */
#pragma once

#include "runtime/host/store/store.h"

/* Any other value is the number of changed files. */
#define WAITING_SOME (-1)
#define WAITING_UNKNOWN (-2)

long waiting_read(const struct space *space);

/* During a maintenance start. After a waiting_forget(), what is written to it goes nowhere. */
int waiting_open(const struct space *space);
/* Nothing, for a `note` of -1. */
void waiting_write(int note, long files);

void waiting_forget(const struct space *space);
