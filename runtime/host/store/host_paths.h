/* The caller's own folders, and where paths on the host lead. */
#pragma once

#include <stdbool.h>

/* $HOME, or else the account's. NULL if there is none. */
const char *home_path(void);

/* Where profiles are kept: absolute, and perhaps not there. Records an error. */
char *profiles_folder(void);

/* As mkdir -p, with mode 0700. Sets errno. */
int make_path(const char *path);

/*
 * Whether something beneath the folder decides where the path leads: its end, or a folder or link
 * on the way. The path is absolute and need not exist. The folder has no links.
 */
bool path_leads_through(const char *path, const char *folder);

/* The same, where only a link counts. */
bool path_follows_link_in(const char *path, const char *folder);
