/* Warnings and progress: the one way in which code below the CLI speaks to the user. */
#pragma once

#include "runtime/base/error.h"

/* "spacerun: <text>" and a newline on stderr. Control characters but newlines are escaped. */
void notice(const char *format, ...) PRINTF(1);
