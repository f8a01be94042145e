/* Whether a space may be put outside its caller's group (cgroup v2), and where. */
#pragma once

#include <limits.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/* The way from the caller's group to a new scope. */
struct departure {
    bool may_leave;           /* if it has no limit; else the group is a job's */
    size_t kept;              /* this much of the group's path lies above the new scope too */
    char slice[NAME_MAX + 1]; /* for the scope; empty for the manager's default */
    char unit[NAME_MAX + 1];  /* the caller's; empty when no manager that we ask has it */
    bool in_user_manager;     /* `unit` is the user's manager's, and not the system's */
    bool stops_with_unit;
};

/* `group` is a path in the hierarchy, with no slash at its end: the root is "". */
struct departure departure_plan(const char *group, uid_t caller);

/*
 * The first limit that the group itself carries, such as "io.max", or NULL. What cannot be read
 * counts as one. A pids.max of `usual_tasks` does not: systemd gives that to every unit.
 */
char *group_limit(const char *folder, uint64_t usual_tasks);
