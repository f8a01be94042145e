/* Listeners on the host. They are non-blocking, and never face the network. */
#pragma once

#include <stdbool.h>

/* On 127.0.0.1. Port 0 takes a free one, and *port then says which. Records "listen_failed". */
int listen_on_loopback(int *port);

/* Mode 0600. Replaces a socket that nothing listens on, and no other file. */
int listen_on_path(const char *path);
