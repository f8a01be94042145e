/* Options that come from files: --policy, --allow-file and --env-file. */
#pragma once

#include "runtime/cli/options/verb.h"

/*
 * Reads those files and replaces the three flags by the plain ones that they stand for. Values of
 * files come before those of the command line, so the command line wins. After a fault, `args` is
 * only fit to be freed.
 */
int userfile_expand(struct args *args);
