/*
 * A plan's way to its builder. The builder is forked before the plan exists, so that it makes its
 * namespaces while its parent looks at the host. Both run the same program, and trust each other.
 */
#pragma once

#include "policy/plan.h"

int plan_send(int channel, const struct plan *plan);

/* The plan lives until the builder executes init, and is never freed. */
int plan_receive(int channel, struct plan *plan);
