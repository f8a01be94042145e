/* Turns a work tree of the user's into git trees, through a copy of its index. */
#pragma once

#include "runtime/client/code/checkout.h"

#define LARGE_BYTES MEBIBYTES(8)
#define RAW_RULES_LENGTH 32768 /* they travel in one argument */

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
/* Its parts, for an index of the caller's: adds snapshot->untracked and the `changed` files. */
void snapshot_note_untracked(const struct checkout *checkout, const struct repo *repo,
                             struct snapshot *snapshot, const char *path);
int snapshot_add(const struct checkout *checkout, const struct repo *repo,
                 struct snapshot *snapshot, const struct paths *changed);

/* Says what went in that the user may not expect, and what stayed. */
void snapshot_warn(struct checkout *checkout, const struct snapshot *snapshot);
/* Lines for info/attributes, which keep git in the space from converting snapshot->raw. */
char *snapshot_raw_rules(const struct snapshot *snapshot);
void snapshot_free(struct snapshot *snapshot);

/* What the snapshot just taken has none of. Its index tells that sooner than its tree. */
struct absent {
    bool lfs, submodules;
};
struct absent snapshot_find_absent(const struct checkout *checkout);
