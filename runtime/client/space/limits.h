/* The limits as their user meets them: the defaults, and a word when one was reached. */
#pragma once

#include "runtime/client/space/session.h"

void limits_fit_this_machine(struct space_limits *limits);

/* After a command has ended with this status: says which limit or wall it ran into. */
void limits_explain(const struct space *space, const struct session *session, int status);
