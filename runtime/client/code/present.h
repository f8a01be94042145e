/* The user's project as it is now, for `sync`. A repository is read with one `git status`. */
#pragma once

#include "runtime/client/code/edits.h"
#include "runtime/client/code/snapshot.h"

struct present {
    object_id base, staged;  /* as in arrival.json; in a plain folder, both are the last start */
    json_t *in_index;        /* the edits from the base to what is staged */
    json_t *on_disk;         /* and from that to the files */
    struct snapshot untaken; /* only its lists of paths */
};

/* New objects go to checkout->refs_dir. */
int present_read(const struct checkout *checkout, struct present *present);
void present_free(struct present *present);
