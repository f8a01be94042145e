#pragma once

#include "runtime/sandbox/rootfs/delivery.h"
#include "runtime/sandbox/sandbox.h"

/*
 * Starts building a sandbox with init in it. It waits for plan_send(), and sends STARTUP_READY when
 * it is done. `own_disk` is the mount that sources of the plan lie in, or -1.
 */
int space_spawn(const struct placement *placement, int store_dir, int own_disk,
                struct sandbox *init);
