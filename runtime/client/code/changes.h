/* The paths that differ between two commits, as the host's git sees them. */
#pragma once

#include "runtime/client/code/checkout.h"

#define MODE_FILE 0100644
#define MODE_EXECUTABLE 0100755
#define MODE_LINK 0120000
#define MODE_GITLINK 0160000

struct side {
    unsigned mode; /* 0 when there is nothing at the path */
    const char *id;
    uint64_t size; /* after changes_measure() */
};

struct change {
    const char *path;
    struct side old, new;
    const char *risk;      /* after changes_mark_risks(); NULL for none */
    size_t added, removed; /* lines, where `diff` has counted them */
    bool binary;
};

/* Sorted by path, as strcmp() has it. */
struct changes {
    struct change *items;
    size_t count;
    uint64_t old_bytes, new_bytes;
    char *listing; /* what the items point into */
};

#define for_each_change(item, changes)                                                        \
    for (struct change *item = (changes)->items; item != (changes)->items + (changes)->count; \
         item++)

static inline bool is_blob(const struct side *side)
{
    return side->mode != 0 && side->mode != MODE_GITLINK;
}

static inline bool same_side(const struct side *a, const struct side *b)
{
    return a->mode == b->mode && text_equal(a->id, b->id);
}

/* Adds the line for `git update-index --index-info` that gives the path this side. */
void side_entry(struct paths *entries, const char *path, const struct side *side);

/* Fails with "result_too_many_changes" past the caps. */
int changes_list(const struct checkout *checkout, const struct repo *repo, const char *from,
                 const char *to, struct changes *changes);
/* What the user's commits since `then`, or all if that is "", did. A path may come many times. */
int changes_committed(const struct checkout *checkout, const char *then, struct changes *changes);
/* The same for any commits, one a line. */
int changes_in_commits(const struct checkout *checkout, const struct repo *repo,
                       const char *commits, struct changes *changes);
int changes_measure(const struct checkout *checkout, const struct repo *repo,
                    struct changes *changes);
void changes_free(struct changes *changes);

struct change *changes_find(const struct changes *changes, const char *path);

/* Adds the gitlinks that are new or have moved: all that comes out of a nested repository. */
void changes_nested(const struct changes *changes, struct paths *nested);

/* Gives the error for a listing or a count that is past --max-changes. */
int fail_too_many(const struct checkout *checkout, const char *what);
