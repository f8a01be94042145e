/* Which folders of an image a space may write to. The rest of the root stays read-only. */
#pragma once

#include "policy/space_spec.h"

#define MOST_WRITABLE_FOLDERS 16

/*
 * Absolute, clean paths, the most wanted first: those that the image's variables name as a tool's
 * home, then those that it made writable for any user. They may be missing, or lie behind links.
 */
json_t *image_folders_wanted(const struct space_image *image);

/* For a path with no links in it. */
bool image_folder_may_be_writable(const char *path);
