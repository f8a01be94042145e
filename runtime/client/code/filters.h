/* Which of the user's filters covers a path, and which blobs those filters have made. */
#pragma once

#include "runtime/client/code/checkout.h"

/*
 * An object from each path that has the attribute `filter` to its value, which is "" where the
 * attribute is unset. With `cached`, the rules are those in the index, else those on the disk.
 */
json_t *filters_of(const struct repo *repo, bool cached, const struct paths *paths);
/* The filter's name in such an object, or NULL. */
const char *filter_named(const json_t *filters, const char *path);

/* Gives `repo` an index of the files that went in, in the scratch file `index`. */
int filters_read_start(const struct checkout *checkout, const char *index, struct repo *repo);

/* An object from each regular file that went in under a filter to [filter, blob]. */
json_t *filters_at_start(const struct checkout *checkout);
/* The set of those blobs. */
json_t *filters_stored_blobs(const struct checkout *checkout);
