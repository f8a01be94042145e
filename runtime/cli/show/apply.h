/* What `apply` tells and asks the user. */
#pragma once

#include "runtime/client/code/apply.h"

/* For apply_options.agrees, on a terminal. */
bool user_agrees(const char *statement);

/* Fails when conflict markers were written. */
int show_apply(struct apply *apply, bool as_json);

/* The conflicts and the warnings, before the recorded error. Gives -1. */
int show_failed_apply(struct apply *apply, bool as_json);
