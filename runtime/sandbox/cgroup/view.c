/*
 * G1 and G11: what a space sees under /sys/fs/cgroup. The JVM, .NET and Go believe only a mount of
 * the real type, so it gets its own groups, read-only. Its cgroup namespace makes each of them the
 * root of its mount, with nothing above or beside it.
 */
#include <sys/stat.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/sandbox/cgroup/cgroups.h"
#include "runtime/sandbox/cgroup/home.h"

#define VIEW "/sys/fs/cgroup"

/* Takes a hierarchy in which the space has no group of its own if `own` is NULL. */
static int plan_hierarchy(struct plan *plan, char *target, char *controllers, const char *own)
{
    struct stat found = {0};
    if (own && stat(own, &found) < 0)
        return fail_errno(ERR_CGROUP_FAILED, "cannot find the cgroup %s", own);
    plan_mount(plan, (struct planned_mount){.kind = controllers ? MOUNT_CGROUP1 : MOUNT_CGROUP2,
                                            .target = target,
                                            .controllers = controllers,
                                            .device = found.st_dev,
                                            .inode = found.st_ino,
                                            .no_exec = true});
    /* That group is the caller's. A JVM needs its line in mountinfo, and none of its files. */
    if (!own)
        plan_cover(plan, target);
    return 0;
}

int cgroups_plan_view(const struct cgroups *cgroups, const struct space_spec *spec,
                      struct plan *plan)
{
    static const char *const names[] = {"memory", "pids", "cpu", "cpuacct", "cpuset"};
    if (!cgroups_strong(cgroups) || ro_meets(spec, VIEW))
        return 0;
    scoped_free char *membership = read_membership();
    scoped_free char *v1 = controllers_beside(membership, "memory");
    if (!v1)
        return plan_hierarchy(plan, VIEW, NULL, cgroups_folder(cgroups, "memory"));

    for (size_t i = 0; i < COUNT(names); i++) {
        scoped_free char *controllers = controllers_beside(membership, names[i]);
        if (!controllers)
            continue;
        scoped_free char *target = text_format(VIEW "/%s", controllers);
        scoped_free char *usual = text_format(VIEW "/%s", names[i]);
        if (!text_equal(usual, target))
            plan_entry(plan, ENTRY_LINK, usual, controllers);
        if (plan_hierarchy(plan, target, controllers, cgroups_folder(cgroups, controllers)) < 0)
            return -1;
    }
    return 0;
}
