/* Turns a work tree of the user's into git trees, through a copy of its index. */
#pragma once

#include "runtime/transfer/site.h"

struct snapshot {
    object_id staged, files; /* trees */
    struct paths untracked;  /* these travel */
    struct paths nested;     /* untracked repositories, which do not */
};

/* New objects go to repo->objects, and the repository gains nothing. */
int snapshot_take(const struct site *site, const struct repo *repo, struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);
