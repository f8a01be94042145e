/* What `spacerun journal` prints. */
#pragma once

#include "runtime/host/store/store.h"

struct journal_view {
    bool only_refused;
    bool json;
};

/* A table by destination, or {records, dropped, since, destinations}. */
int journal_show(const struct space *space, struct journal_view view);

/* A line for each record, old and new, until the space stops. */
int journal_follow(const struct space *space, struct journal_view view);
