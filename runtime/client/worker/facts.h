/* What the host finds out about a worker for itself. `init` is the host's pid of the space's init.
 */
#pragma once

#include <stdint.h>

#include "policy/worker_spec.h"

#define DIGEST_TEXT_SIZE 65

/* Hashes the spec's component as the space sees it, and holds it against the spec's digest. */
int component_check(const struct worker_spec *spec, int init, char digest[DIGEST_TEXT_SIZE]);

/* The CPU time of the busiest process in the space, for when no cgroup counts the total. */
uint64_t busiest_process_ms(int init);
