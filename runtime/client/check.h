/* Builds and verifies a real space, and runs nothing in it, so it needs none of the host's tools.
 */
#pragma once

#include <jansson.h>

/* What `check --json` prints, or NULL when no space can run here. `owner` may be NULL. */
json_t *machine_check(const char *owner);
