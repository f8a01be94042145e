/* How much may come out of a space. */
#pragma once

#include <stdint.h>

struct caps {
    int64_t timeout_ms; /* for each step of a transfer */
    uint64_t transfer;  /* bytes of the pack, as sent */
    uint64_t size;      /* bytes of new objects, inflated */
    uint64_t changes;   /* changed paths; new objects; folders in an apply */
    uint64_t apply;     /* old and new bytes in an apply */
    /* These follow from the above, by caps_derive(). */
    uint64_t non_blob; /* one commit or tree */
    uint64_t memory;   /* for the git that unpacks */
    uint64_t listing;  /* bytes of a list of paths */
    uint64_t depth;    /* the depths of an apply's paths and folders, summed */
};

extern const struct caps default_caps;

void caps_derive(struct caps *caps);
