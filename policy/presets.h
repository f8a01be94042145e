/* Ready-made lists of names, and ready-made grants. */
#pragma once

#include <stdbool.h>

struct name_preset {
    const char *name; /* "npm", for @npm; NULL ends the table */
    const char *entries[8];
};

struct grant_preset {
    const char *name; /* NULL ends the table */
    const char *upstream;
    const char *header;
    const char *user;       /* for a Basic credential, or NULL */
    const char *sources[3]; /* the host's variables that usually hold the key */
    /* Inside the space, these variables get: */
    const char *url_variables[3];  /* the grant's window URL */
    const char *key_variables[3];  /* a placeholder, without which clients ask for a log-in */
    const char *upstream_variable; /* the upstream's host, or its URL if that has a path */
    bool rewrites_git;             /* and git sends its URLs for the upstream to the window */
};

#define PLACEHOLDER_KEY "spacerun-placeholder-not-a-key"

extern const struct name_preset name_presets[];
extern const struct grant_preset grant_presets[];

/* NULL, with an error that lists the presets. */
const struct name_preset *name_preset_find(const char *name);
const struct grant_preset *grant_preset_find(const char *name);
