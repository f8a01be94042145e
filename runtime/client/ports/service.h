/* What the verbs share that serve in the foreground until they are told to end. */
#pragma once

#include <stdbool.h>

/* Ignores SIGPIPE, and allows this process as many descriptors as it may have. */
void service_prepare(void);

/* Blocks SIGINT, SIGTERM and SIGHUP, unless ignored, and gives a descriptor that shows them. */
int service_catch_signals(void);
void service_release_signals(void);
