/* Turns a work tree of the user's into git trees, through a copy of its index. */
#pragma once

#include "runtime/client/code/checkout.h"

#define LARGE_BYTES MEBIBYTES(8)

struct snapshot {
    object_id staged, files; /* trees */
    struct paths untracked;  /* these travel */
    struct paths nested;     /* untracked repositories, which do not */
    struct paths unmerged;   /* staged as the current branch has them */
    struct paths raw;        /* the large untracked ones, if they are to travel unconverted */
    bool keeps_raw;
};

/* New objects go to repo->objects, and the repository gains nothing. */
int snapshot_take(const struct checkout *checkout, const struct repo *repo,
                  struct snapshot *snapshot);
/* Lines for info/attributes, which keep git in the space from converting snapshot->raw. */
char *snapshot_raw_rules(const struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);
