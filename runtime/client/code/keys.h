/* G8. The agent uses a grant's key without seeing it, so its file= must not be among what travels.
 */
#pragma once

#include "runtime/client/code/checkout.h"

/* Each fails with "invalid_grant". An entry of `commits` may be empty. */
int keys_check_commits(const struct checkout *checkout, const struct repo *repo,
                       const char *const *commits, size_t count);
int keys_check_history(const struct checkout *checkout, const struct repo *repo, bool partial,
                       const char *tip);
/* `files` are paths in the project. */
int keys_check_files(const struct checkout *checkout, const struct paths *files);
