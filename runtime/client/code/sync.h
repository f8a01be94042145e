/* One call of `sync`: what was asked, and what came of it. */
#pragma once

#include "runtime/client/code/bring_out.h"

struct sync_options {
    struct caps caps;
    bool merges, dry_run;
};

struct sync {
    struct checkout checkout;
    struct work work;
    struct sync_options asked;
    bool is_news;                        /* else the space has all of it */
    struct changes files, in_submodules; /* what the user has changed */
    size_t commits;                      /* that are new to the space's branch */
    /* The space's word. */
    const char *head;  /* "kept", "followed", "merged" or "replayed" */
    json_t *conflicts; /* from each path to the reason */
};

/* Free `sync` after a failure too. With `merges`, a success may have conflicts. */
int sync_run(struct space *space, const struct sync_options *options, struct sync *sync);
void sync_free(struct sync *sync);

struct paths sync_conflicts(const struct sync *sync);
