/* Refusals that follow from the names in the result. They ignore case, as some file systems do. */
#pragma once

#include "runtime/client/code/bring_out.h"

/* "embedded_repository" when a change would make, or lies in, a folder that git takes for one. */
int changes_check_embedded(const struct checkout *checkout, const struct work *work,
                           const struct changes *changes);

/* "name_not_allowed_here", "case_only_rename". */
int changes_check_names(const struct checkout *checkout, const struct work *work,
                        const struct changes *changes);
