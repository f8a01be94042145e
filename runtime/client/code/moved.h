/* A project whose folder has been renamed since it went in. */
#pragma once

#include "runtime/client/code/checkout.h"

/* What tells a folder from every other, through a rename. NULL where the file system cannot. */
json_t *moved_identity(const char *folder);

/*
 * True when the checkout's project is the one that went in. If it is not, but the caller stands in
 * the one that did, the checkout and the record turn to that. Call it before checkout_enter().
 */
bool moved_find_project(struct checkout *checkout);
