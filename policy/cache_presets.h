/* The folders that `--cache @NAME` stands for. Each holds downloads or build results alone. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct cache_folder {
    const char *preset; /* "go", for @go; NULL ends the table. A preset's rows are neighbours. */
    /* Where its tool looks, in order: a variable, and perhaps a path beneath that. */
    const char *places[6];
    /*
     * Its keys or links hold its own absolute path, so it has the host's path inside too, and the
     * variables of `told_by` say so.
     */
    const char *told_by[3];
    const char *hides;       /* a file of settings in it, which may hold a password */
    const char *variable[2]; /* a name and a value that its tool needs inside */
};

extern const struct cache_folder cache_folders[];

/* The names of the presets, without the @, as a new array. */
json_t *cache_preset_names(void);

/* Its first row. NULL, with an error that lists the presets. */
const struct cache_folder *cache_preset_find(const char *name);

/* One of its `places` under these variables. NULL unless that gives an absolute path. */
char *cache_place(const char *place, const json_t *variables);
