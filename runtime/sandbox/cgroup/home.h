/* Where this caller may make cgroups. Shared by the files that build limits; not by the verifier.
 */
#pragma once

#include "runtime/sandbox/cgroup/departure.h"

enum controller {
    MEMORY,
    PIDS,
    CPU,
    CPU_TIME, /* v1 counts it with a controller of its own */
    CONTROLLER_COUNT,
};

struct cgroup_home {
    bool unified;                    /* cgroup v2, where the folders are all the same */
    char *folders[CONTROLLER_COUNT]; /* NULL for a controller that is not to be had */
};

struct home_request {
    const char *name; /* for a scope, if one is needed */
    bool needs_cpu;
    bool insists; /* the user asked for a limit or for the grade */
};

/* Has memory and pids, or fails with the reason and the cure. May move the calling process. */
int home_find(const struct home_request *request, struct cgroup_home *home);
void home_free(struct cgroup_home *home);

/* This process's group in the hierarchy with that v1 controller, or "" for v2. NULL for none. */
char *own_cgroup(const char *controller);

/* The text of /proc/self/cgroup, or NULL. */
char *read_membership(void);
/* All the controllers of the v1 hierarchy that has this one: "cpu,cpuacct". NULL for none. */
char *controllers_beside(const char *membership, const char *controller);
bool lists_controller(const char *list, enum controller controller);

/* A connection to the systemd that would give this caller a scope, or -1. Records no error. */
int systemd_connect(void);

/* What the files of a unit's group do not show. */
struct unit_facts {
    bool delegated;
    char limit[32];       /* the first such property that is set, or empty */
    uint64_t usual_tasks; /* the manager's DefaultTasksMax */
};
int systemd_describe(const struct departure *plan, struct unit_facts *facts);

/* Moves this process into a new, delegated scope. */
int systemd_enter_scope(const struct departure *plan, const char *name);

/* The note of the groups that a supervisor is about to make, one path a line. */
int leftovers_note(int space_dir, const char *paths);
void leftovers_forget(int space_dir);
/* Waits a little for its last process to go. One that is not there is a success. */
int cgroup_remove(const char *path);
