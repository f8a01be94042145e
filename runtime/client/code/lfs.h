/* Git LFS. Commits hold pointers on both sides, and the space's work tree has the content. */
#pragma once

#include "runtime/client/code/changes.h"

/* Replaces the pointers that have just arrived, where this machine has their content. */
int lfs_send(struct checkout *checkout);
/* Adds the content of the new pointers to the store in the space. */
int lfs_send_changed(struct checkout *checkout, const struct changes *changes);

/* 1 if the blob is a pointer, and the user's store lacks its content. */
int lfs_dangles(const struct checkout *checkout, const struct repo *repo, const char *blob);
