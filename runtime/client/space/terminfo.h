/* The description of the caller's terminal, for a space whose system lacks it. */
#pragma once

#include "runtime/host/store/store.h"

/* Puts it into ~/.terminfo, where every reader looks. A terminal that we lack too is no failure. */
int terminfo_give(const struct space *space, const char *terminal);

/* As ncurses takes it in $TERMINFO, "hex:...", or NULL. That is how it gets to another machine. */
char *terminfo_as_text(const char *terminal);
