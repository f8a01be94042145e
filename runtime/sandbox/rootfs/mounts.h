#pragma once

#include "policy/plan.h"

/*
 * Carries out a plan in the caller's new mount namespace, from the store as working directory.
 * Gives the finished root, and `program`: init, by way of a read-only mount.
 */
int mounts_build(const struct plan *plan, const char *init_path, int *root, int *program);
