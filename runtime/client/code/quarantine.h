/* A bare repository in the scratch folder, where what came from a space is checked and measured. */
#pragma once

#include "runtime/client/code/bring_out.h"

int quarantine_make(const struct checkout *checkout, struct work *work);

/* Where to write the space's pack. */
int quarantine_open_pack(const struct checkout *checkout);

/* Checks the pack and the commit that it should hold. Only what that reaches may be copied out. */
int quarantine_inspect(const struct checkout *checkout, const struct work *work,
                       const char *result);
