/* Options that come from files: --profile, --policy, --allow-file and --env-file. */
#pragma once

#include "runtime/cli/options/verb.h"

/*
 * Reads those files and replaces the four flags by the plain ones that they stand for. Values of
 * files come before those of the command line, so the command line wins. After a fault, `args` is
 * only fit to be freed.
 */
int userfile_expand(struct args *args);

/* The same for all but --profile, and for --policy alone. */
int userfile_expand_files(struct args *args);
int userfile_expand_policy(struct args *args);

/* Adds the flags of a file, which it changes. Lists are joined; else those of `args` win. */
void args_put_beneath(struct args *args, json_t *flags);
