/*
 * A Unix socket that leads to the window, for `gh` (see policy/github.h). It is a convenience, and
 * no opening: a relay connects to the window's port as any command could, and only moves bytes.
 *
 * G11: the relay is a child of init, and lives while it has clients. They can send descriptors
 * along, whose last close may wait for as long as they like (see runtime/base/confined.h).
 */
#pragma once

#include <sys/types.h>

/* Does nothing once it is open. */
void gh_socket_open(void);

/* Readable when a client needs a relay; or -1. */
int gh_socket_descriptor(void);

/* Gives its pid, if that is above 0. */
pid_t gh_socket_start_relay(void);
void gh_socket_note_exit(pid_t pid);
