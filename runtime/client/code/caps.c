#include "runtime/client/code/caps.h"

#include <sys/param.h>

#include "runtime/client/code/git.h"

#define DEFAULT_CHANGES 100000

const struct caps default_caps = {
    .timeout_ms = MINUTES(10),
    .transfer = MEBIBYTES(256),
    .size = MEBIBYTES(128),
    .changes = DEFAULT_CHANGES,
    .apply = MEBIBYTES(128),
};

void caps_derive(struct caps *caps)
{
    caps->non_blob = MAX(MEBIBYTES(4), caps->size / 32);
    caps->memory = MEBIBYTES(256) + 3 * caps->size;
    caps->listing = MAX(MEBIBYTES(64), MEBIBYTES(64) * caps->changes / DEFAULT_CHANGES);
    caps->depth = 32 * caps->changes;
}
