/* The limits as their user meets them: the defaults, and a word when one was reached. */
#pragma once

#include "runtime/client/space/session.h"

void limits_fit_this_machine(struct space_limits *limits);

/* After a command has ended with this status: says which limit or wall it ran into. */
void limits_explain(const struct space *space, const struct session *session, int status);
/* The same from the `limitsReached` of a space's last exit. */
void limits_explain_list(const struct space *space, const json_t *reached, int status);

/* Says why the space stopped of its own accord, if it did. */
void limits_explain_stop(const json_t *exit);
