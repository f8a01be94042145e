#pragma once

#include "runtime/client/code/checkout.h"

/* Input for `git pack-objects --revs`: the project as it went in, without its history. */
char *start_revisions(const struct checkout *checkout);

/* The base when it has parents, else "". */
const char *shallow_edge(const struct checkout *checkout);
/* False if the commits behind the base stay on the host. */
bool history_can_travel(const struct checkout *checkout);
