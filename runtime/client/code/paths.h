/* Lists of paths. A path is any bytes but NUL, as it is to git. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "runtime/base/json.h"
#include "runtime/base/scope.h"

#define NAMES_IN_JSON 100

/* The paths lie end to end in `text`, each with its NUL: the form of git's -z. */
struct paths {
    char *text;
    size_t length, capacity, count;
};
#define scoped_paths scoped(paths_free) struct paths

#define for_each_path(path, paths)                                                         \
    for (const char *path = (paths)->text; path && path < (paths)->text + (paths)->length; \
         path += strlen(path) + 1)

/* The -z output of a process, to walk in place. */
#define LISTING(process) \
    ((struct paths){.text = (process)->out.text, .length = (process)->out.length})

void paths_add(struct paths *paths, const char *path);
/* Searches the list first, so it is for short ones. */
void paths_add_once(struct paths *paths, const char *path);
void paths_add_joined(struct paths *paths, const char *folder, const char *path);
/* Adds each path of a -z listing. An unfinished last one is dropped. */
void paths_add_listing(struct paths *paths, const char *listing, size_t length);
void paths_free(struct paths *paths);

/* "a, b, c and 7 more", escaped and of bounded length. */
char *paths_phrase(const struct paths *paths);
/* {count, paths}, with the first NAMES_IN_JSON. */
json_t *paths_json(const struct paths *paths);

/* One path for a message: escaped, and shortened in the middle when it is very long. */
char *path_shown(const char *path);

/* In the quotes that git reads where it takes one path a line, and with the newline. */
char *path_quoted_line(const char *path);
