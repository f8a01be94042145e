/*
 * What was asked for is intent; what the kernel shows is evidence. The verifier reads a sandbox's
 * real state from the host, with none of the code that built it. An unreadable fact is a finding.
 */
#pragma once

#include <jansson.h>
#include <sys/types.h>

#include "policy/plan.h"
#include "runtime/base/error.h"

struct expectation {
    pid_t pid;
    int outer_namespace; /* the user namespace above its own */
    uid_t uid;           /* on the host */
    gid_t gid;
    bool has_own_id; /* those are not the caller's, and it has none of the caller's groups */
    const struct plan *plan; /* NULL for a gate process, whose root is empty */
    int network;             /* the namespace that it must be in; -1 for any but the host's */
    pid_t apart_from;        /* a sandbox with which it must share no namespace, or 0 */
    bool is_fresh;           /* it has been given no work yet, so its descriptors are known */
    int proc; /* if above 0, a procfs in which to read its settings; see mounts_cover_proc() */
};

/* Appends {check, message} for each difference. A gate process's checks are named gatekeeper_*. */
void verify_sandbox(const struct expectation *expected, json_t *findings);

/* The same for /proc/<pid>/cgroup and the limit files. Called at grade strong only. */
void verify_cgroups(int pid, const char *id, enum cgroup_part part,
                    const struct space_limits *limits, json_t *findings);

/* 0 for no findings, else "space_verification_failed". */
int findings_refuse(const json_t *findings);

/* Between the verifier's own files. */

struct inspection {
    const struct expectation *expected;
    int process; /* /proc/<pid> */
    json_t *findings;
};

void finding(const struct inspection *inspection, const char *check, const char *format, ...)
    PRINTF(3);
/* A file of /proc/<pid>, or NULL and a finding. */
char *inspect_file(const struct inspection *inspection, const char *check, const char *name);
/* open_beneath(), with the rights of the outer user namespace over folders that are closed. */
int inspect_place(const struct inspection *inspection, int root, const char *path);
void verify_namespaces(const struct inspection *inspection);
void verify_mounts(const struct inspection *inspection);
