/* One count of what a space holds on the host's file system. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "runtime/supervisor/supervisor.h"

struct disk_count {
    uint64_t bytes; /* UINT64_MAX: it could not be counted */
    bool hides;     /* it also holds, or may hold, a deleted file whose size cannot be read */
};

/*
 * Moves a child of the supervisor into the outer user namespace. There, an ordinary user can enter
 * the folders that the agent has closed.
 */
int disk_reach(const struct supervisor *supervisor);

/* For a child of the supervisor too. */
struct disk_count disk_count(const struct supervisor *supervisor);
