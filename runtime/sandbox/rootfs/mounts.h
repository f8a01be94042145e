#pragma once

#include "policy/plan.h"

/*
 * Carries out a plan in the caller's new mount namespace, from the store as working directory.
 * Gives the finished root, and `program`: init, by way of a read-only mount.
 */
int mounts_build(const struct plan *plan, const char *init_path, int *root, int *program);

/*
 * Lays a new procfs over /proc, for the caller's new mount namespace. In the host's, the kernel
 * keeps every namespace's entries under /proc/sys in one hash chain, which each start would
 * lengthen and then search. Where this is refused, the host's does the same job.
 */
void mounts_cover_proc(void);
