/* A space as `list` and `inspect` show it. */
#pragma once

#include "runtime/host/store/store.h"

/* The ten keys of a list entry. Takes a space whose record is unreadable too. */
json_t *space_summary(const struct space *space);

json_t *space_details(const struct space *space);
