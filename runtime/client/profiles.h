/*
 * Profiles: policy files that are kept by name, as $XDG_CONFIG_HOME/spacerun/profiles/NAME.json. A
 * project's lies there too, under the name FOLDER@HASH. A path that is given here may not exist.
 */
#pragma once

#include <jansson.h>

#define DEFAULT_PROFILE "default"

char *profile_path(const char *name);

/* `top` is the top of a work tree, or a plain folder. Linked work trees share their profile. */
char *profile_path_of_project(const char *top);

/* Adds NAME[:PORT] to `allow` in the project's profile, which it makes if need be. */
int profile_allow(const char *top, const char *destination);

/* The name of the profile at that path. */
char *profile_name(const char *path);

/* [{name, path}], sorted. */
json_t *profiles_list(void);

/* Records "profile_not_found" unless it is there. */
int profile_require(const char *path);

/* Each change is all or nothing, and waits for any other. */
int profile_write(const char *path, const char *text);
int profile_remove(const char *path);

/*
 * G9: refuses a file that the project's agent could change through `apply`, because it, or a link
 * on the way to it, lies in the project. `what` is for the message: "the profile".
 */
int profile_check_outside(const char *what, const char *path, const char *top);
