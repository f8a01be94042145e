/* A process in namespaces of its own, as its parent holds it. */
#pragma once

#include <sys/types.h>

#include "runtime/base/message.h"
#include "runtime/sandbox/cgroup/cgroups.h"
#include "runtime/sandbox/outer.h"

struct sandbox {
    pid_t pid;
    int pidfd;
    int channel;
    int proc; /* a /proc of its own, from STARTUP_SOCKETS until it is verified */
};
#define SANDBOX_INIT                                     \
    {                                                    \
        .pid = 0, .pidfd = -1, .channel = -1, .proc = -1 \
    }

/* Where a new sandbox goes. */
struct placement {
    struct outer *outer;
    const struct cgroups *cgroups; /* or NULL */
    enum cgroup_part part;
    int network; /* a network namespace to join, or -1 for a new one */
    /* If not 0, it gets a mount namespace too, and starts in this folder. */
    int folder;
    /* For a new network namespace: opens the sockets to send as STARTUP_SOCKETS. May be NULL. */
    int (*open_sockets)(const void *context, int *fds);
    const void *context;
};

typedef int sandbox_body(const void *context, int channel);

/*
 * Starts `body` as PID 1 of new PID, IPC, UTS and cgroup namespaces, under the sandbox's ids and
 * with every capability in the outer user namespace. It executes a program, or fails with -1.
 * The first sandbox founds that namespace. Its caller must have one thread, and be dumpable.
 * After a failure, `sandbox` may still need sandbox_end().
 */
int sandbox_spawn(const struct placement *placement, sandbox_body *body, const void *context,
                  struct sandbox *sandbox);

/* For a body: leaves only /dev/null on 0 to 2 and the channel on 3, and executes the program. */
int sandbox_execute(int program, const char *name, int channel);

/*
 * Waits for that message of runtime/wire/startup.h. `message` may be NULL. For a sandbox that
 * the agent has called for, a loop must first see the channel readable.
 */
int sandbox_await(const struct sandbox *sandbox, uint32_t type, struct message *message);

/* Opens /proc/<pid>/<name>. */
int sandbox_open(const struct sandbox *sandbox, const char *name);

void sandbox_kill(const struct sandbox *sandbox);

/* Kills it, waits until every process in it is gone, and closes. Takes one that never started. */
void sandbox_end(struct sandbox *sandbox);

/* Opens libexec/spacerun/<name>, beside this executable, for fexecve(). */
int helper_open(const char *name);
