/*
 * The images in the store. They belong to no owner.
 *
 *   images/index.json      {id: {names, env, openFolders, bytes, imported, source}}; only what is
 *                          here exists
 *   images/<id>/           its root filesystem; the id is 64 hex digits
 */
#pragma once

#include "runtime/host/store/content.h"

/* Gives the spec the image of that name or id. Else "image_not_found". */
int image_choose(const struct store *store, const char *reference, struct space_spec *spec);

/* [{id, names, bytes, imported, source, spaces}]; source is "registry" or "import". */
json_t *image_list(const struct store *store);
/* One entry of that list. */
json_t *image_describe(const struct store *store, const char *reference);

/* Drops a name, and the image with its last one; an id drops them all. May be "image_in_use". */
int image_remove(const struct store *store, const char *reference, struct pruned *pruned);

/* Deletes the folders that a crash left out of the index. Whole images stay. */
int images_prune(const struct store *store, struct pruned *pruned);

/*
 * Moves the draft's "root" into place, unless that id is there already, and points the names at it.
 * Gives the image as image_list() would.
 */
json_t *image_publish(const struct store *store, const struct draft *draft, const char *id,
                      const json_t *names, json_t *env, json_t *open_folders, bool pulled);
