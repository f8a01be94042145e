/* --cache: host folders that a space may write to, while the writes stay with the space. */
#pragma once

#include "runtime/host/store/store.h"

/*
 * Each text is HOSTPATH[:PATH] or @PRESET. It comes last, since a preset's place follows the spec's
 * variables and image. A preset leaves out a folder that is absent, and with a notice one that
 * cannot be used.
 */
int caches_set(const struct store *store, const char *const *texts, size_t count,
               struct space_spec *spec);

/* The names of the presets, without the @, that have a folder on this machine, as a new array. */
json_t *cache_presets_present(void);
