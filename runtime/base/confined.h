/*
 * How a trusted process holds a descriptor that a confined one made, shares or can send to.
 *
 * The last close of such a descriptor can wait for as long as its other holder likes: for a
 * socket's linger time, or for a pipe's lock. So can the close of a channel, for what is in its
 * queue, and a recvmsg(), for the descriptors that it has no room for.
 */
#pragma once

#include "runtime/base/message.h"

/*
 * As message_receive(), with no descriptor in `message`. If `fd` is not NULL, the message may bring
 * one, and `*fd` is that or -1. A message that does not fit gives EBADMSG and stays in the channel,
 * which is then good only for confined_close().
 */
int confined_receive(int channel, struct message *message, void *body, size_t capacity, int *fd);

/* As fd_close(), but whatever the close waits for, the caller does not. */
void confined_close(int *fd);
#define scoped_confined_fd __attribute__((cleanup(confined_close))) int

/* The same with no thread: the peer sees the end, and the close is left to our own exit. */
void confined_leave(int *fd);

/* For a process that is winding up: from now on, confined_close() is confined_leave(). */
void confined_leave_all(void);
