/* Changes to a commit's files. They cost what they touch, and nothing for the rest of the project.
 */
#pragma once

#include "runtime/client/code/changes.h"

/* `edits` is an object from each path to "<mode> <id>". Mode 0 deletes. */
void edits_set(json_t *edits, const char *path, const struct side *side);
/* Mode 0 for a path that has no edit. The id points into `edits`. */
struct side edits_get(const json_t *edits, const char *path);

/* A child of `parent`, which may be empty, in checkout->refs_dir. With no edits, it is the parent.
 */
int edits_commit(const struct checkout *checkout, const char *parent, json_t *edits,
                 const char *message, object_id commit);
