/*
 * Tools volumes: filled once for an owner and a key, then shared read-only.
 *
 *   tools/openchamber-tools-<owner>-<key>/   labels.json, and root/ with the marker .filled in it
 */
#pragma once

#include "runtime/host/store/content.h"

#define TOOLS_MARKER ".filled"

struct volume {
    char key[17];
    char name[104];
    char path[112], root[120]; /* in the store */
};

/* Where the owner's volume with that key is or would be. Else "invalid_tools_key". */
int volume_locate(const struct store *store, const char *key, struct volume *volume);

/* Succeeds for a volume with our labels and the right marker. Else as tools_choose(). */
int volume_check(const struct store *store, const struct volume *volume);

json_t *volume_labels(const struct store *store, const struct volume *volume,
                      const char *description);

/* An entry of tools_list(). */
json_t *volume_describe(const struct store *store, const struct volume *volume,
                        const json_t *users);

/* Gives the spec that volume. Else "tools_not_found", "tools_marker_mismatch". */
int tools_choose(const struct store *store, const char *key, struct space_spec *spec);

/* Records another volume for a locked space that is not running. The same key is no change. */
int tools_switch(struct space *space, const char *key);

/* The owner's volumes: [{key, name, description, created, bytes, filled, spaces}] */
json_t *tools_list(const struct store *store);

/* "tools_in_use" while a space names it. An unknown key is a success. */
int tools_remove(const struct store *store, const char *key, struct pruned *pruned);

/* Removes the owner's volumes that no space uses. */
int tools_prune(const struct store *store, struct pruned *pruned);
