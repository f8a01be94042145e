/* What a new space takes from the place where it is made. */
#pragma once

#include "runtime/host/store/store.h"

/* Notes the host's bundle, and the files that the caller's variables name. */
void authorities_choose(struct space_spec *spec);

/* Why a space could not run what it builds, and the cure; else NULL. */
char *noexec_advice(const struct store *store);
