/*
 * G13. Through an apply or a merge, the agent can change the .gitignore and .gitattributes files on
 * the user's disk. So what the user has not staged must also pass the rules of every earlier start.
 * REF_RULES is a chain of commits with those that have been replaced since.
 */
#pragma once

#include "runtime/client/code/bring_out.h"
#include "runtime/client/code/present.h"

/*
 * `taken` has the work that the user holds, and `news` is what would change in the space. Adds
 * those of its paths that must stay behind to `held`, and gives the next REF_RULES. Notes in
 * checkout->arrival what later calls must know.
 */
int old_rules_check(struct checkout *checkout, const struct work *work,
                    const struct present *present, const char *taken, const struct changes *news,
                    struct paths *held, object_id rules);
