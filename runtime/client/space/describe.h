/* A space as `list` and `inspect` show it. */
#pragma once

#include "runtime/host/store/store.h"

/* The ten keys of a list entry. Takes a space whose record is unreadable too. */
json_t *space_summary(const struct space *space);

json_t *space_details(const struct space *space);

/* [{hostPort, port}] of a running space: all, or with `only` those that lead to that port. */
json_t *space_ports(const struct space *space, uint64_t only);
