/*
 * A Unix socket that leads to the window, for `gh` (see policy/github.h). It is a convenience, and
 * no opening: init connects to the window's port as any command could, and only moves bytes.
 */
#pragma once

#include <poll.h>
#include <stddef.h>

#define GH_CONNECTIONS 32 /* more wait their turn */
#define GH_WATCHES (1 + 2 * GH_CONNECTIONS)

/* Does nothing once it is open. */
void gh_socket_open(void);

/* Fills in up to GH_WATCHES entries, and gives their number. Serve the same ones after poll(). */
size_t gh_socket_watch(struct pollfd *watch);
void gh_socket_serve(const struct pollfd *watch, size_t count);
