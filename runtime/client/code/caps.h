/* How much may come out of a space, and the flags that say so. */
#pragma once

#include <stdint.h>

#include "runtime/cli/options/verb.h"

struct caps {
    int64_t timeout_ms; /* for each step of a transfer */
    uint64_t transfer;  /* bytes of the pack, as sent */
    uint64_t size;      /* bytes of new objects, inflated */
    uint64_t changes;   /* changed paths; new objects; folders in an apply */
    uint64_t apply;     /* old and new bytes in an apply */
    /* These follow from the above. */
    uint64_t non_blob; /* one commit or tree */
    uint64_t memory;   /* for the git that unpacks */
    uint64_t listing;  /* bytes of a list of paths */
    uint64_t depth;    /* the depths of an apply's paths and folders, summed */
};

extern const struct flag timeout_flags[], cap_flags[];

/* `args` may be NULL, for the defaults. */
int caps_read(const struct args *args, struct caps *caps);
