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
    const char *url_variables[6];  /* the grant's window URL, or what the user gave the first */
    const char *key_variables[5];  /* a placeholder, without which clients ask for a log-in */
    const char *graphql_variable;  /* that URL with /graphql */
    const char *upstream_variable; /* the upstream's host, or its URL if that has a path */
    bool rewrites_git;             /* and git sends its URLs for the upstream to the window */
};

#define PLACEHOLDER_KEY "spacerun-placeholder-not-a-key"
/* In a request to an npm grant: leave the download URLs as the registry gives them. */
#define KEEP_TARBALLS_HEADER "x-spacerun-keep-tarballs"

extern const struct name_preset name_presets[];
extern const struct grant_preset grant_presets[];

/* NULL, with an error that lists the presets. */
const struct name_preset *name_preset_find(const char *name);
const struct grant_preset *grant_preset_find(const char *name);
