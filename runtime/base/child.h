/* The one way to fork. Only a sandbox and its verifier, which need namespaces, use clone(). */
#pragma once

#include <stddef.h>
#include <sys/types.h>

enum {
    CHILD_OUTLIVES_US = 1 << 0, /* else the kernel kills it when this thread ends */
    CHILD_OWN_GROUP = 1 << 1,
    CHILD_OWN_SESSION = 1 << 2,
};

/* As fork(). A child that cannot be set up as asked exits with 127, and never returns. */
pid_t child_fork(unsigned how);

/* In the child: makes fds[i] descriptor i, open across exec, wherever they all were. Sets errno. */
int child_place_fds(const int *fds, size_t count);

/* A blocked signal would stay blocked across exec. */
void child_unblock_signals(void);

/* Waits for its end. Gives its exit status, 128+N for signal N, or -1 with errno set. */
int child_wait(pid_t child);
