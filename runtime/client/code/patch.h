/* The patch between two commits. The host builds it, so it says nothing that the trees do not. */
#pragma once

#include "runtime/client/code/bring_out.h"

/* A file in the scratch folder, positioned at its start. An `exact` patch has the binary files. */
int patch_build(const struct checkout *checkout, const struct work *work, const char *from,
                const char *to, bool exact);
