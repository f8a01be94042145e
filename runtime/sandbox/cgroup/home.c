/*
 * Finds the folder under which this caller may make cgroups.
 *
 * With v1 that is its own group, in each hierarchy. v2 lets a group have either processes or
 * children with limits, never both, so the caller's own group seldom serves. In this order:
 *
 *   1. the own group, if it is the root
 *   2. its parent, if the caller sits in a plain leaf of a delegated group
 *   3. the own group, if it is delegated, after its processes have moved to a leaf
 *   4. a new scope from systemd, if departure.c lets the caller's group be left
 *
 * A group that systemd manages is never written to, since systemd would undo the change.
 */
#include "runtime/sandbox/cgroup/home.h"

#include <linux/magic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <sys/xattr.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define MOUNT "/sys/fs/cgroup"
#define LEAF "callers"
#define FILE_LIMIT (1 << 20)
#define VACATE_TRIES 8

#define ADVICE                                                                                    \
    "Run spacerun from a systemd login session on a host with cgroup v2, or in a cgroup that is " \
    "delegated to you (Delegate=yes in a service)."

static const char *const v1_names[CONTROLLER_COUNT] = {"memory", "pids", "cpu", "cpuacct"};

/* In a list that is parted by commas or spaces, and may end with a newline. */
static bool lists(const char *list, const char *word)
{
    for (size_t length; list && *list; list += length + (list[length] != '\0')) {
        length = strcspn(list, ", \n");
        if (length == strlen(word) && strncmp(list, word, length) == 0)
            return true;
    }
    return false;
}

/* Lines are "4:cpu,cpuacct:/path", and "0::/path" for v2. */
static char *group_in(const char *membership, const char *controller)
{
    scoped_free char *copy = text_copy(membership ? membership : "");
    for (char *rest = copy, *line; (line = strsep(&rest, "\n"));) {
        strsep(&line, ":");
        const char *controllers = strsep(&line, ":");
        if (line && (*controller ? lists(controllers, controller) : !*controllers))
            return text_copy(line);
    }
    return NULL;
}

char *controllers_beside(const char *membership, const char *controller)
{
    for (const char *line = membership; line && (line = strchr(line, ':'));
         line = strchr(line, '\n')) {
        line++;
        scoped_free char *controllers = text_format("%.*s", (int)strcspn(line, ":"), line);
        if (lists(controllers, controller))
            return pointer_take(&controllers);
    }
    return NULL;
}

bool lists_controller(const char *list, enum controller controller)
{
    return lists(list, v1_names[controller]);
}

char *read_membership(void)
{
    return read_file_at(AT_FDCWD, "/proc/self/cgroup", FILE_LIMIT, NULL);
}

char *own_cgroup(const char *controller)
{
    scoped_free char *membership = read_membership();
    return group_in(membership, controller);
}

/* A container may have only the end of its group's path mounted. */
static char *folder_of(const char *controller, const char *group)
{
    if (!group || text_after(group, "/.."))
        return NULL;
    for (const char *tail = text_equal(group, "/") ? "" : group;; tail = strchrnul(tail + 1, '/')) {
        scoped_free char *folder =
            text_format(MOUNT "%s%s%s", *controller ? "/" : "", controller, tail);
        struct statfs system;
        if (statfs(folder, &system) == 0)
            return system.f_type == (*controller ? CGROUP_SUPER_MAGIC : CGROUP2_SUPER_MAGIC)
                       ? pointer_take(&folder)
                       : NULL;
        if (errno != ENOENT || !*tail)
            return NULL;
    }
}

static bool may_write(const char *folder, const char *name)
{
    scoped_free char *path = text_format("%s/%s", folder, name);
    return access(path, W_OK) == 0;
}

static char *read_in(const char *folder, const char *name)
{
    scoped_free char *path = text_format("%s/%s", folder, name);
    return read_file_at(AT_FDCWD, path, FILE_LIMIT, NULL);
}

static int write_in(const char *folder, const char *name, const char *text)
{
    scoped_free char *path = text_format("%s/%s", folder, name);
    return write_existing_at(AT_FDCWD, path, text);
}

static int find_v1(const char *membership, struct cgroup_home *home)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++) {
        scoped_free char *group = group_in(membership, v1_names[i]);
        scoped_free char *folder = folder_of(v1_names[i], group);
        if (folder && may_write(folder, "."))
            home->folders[i] = pointer_take(&folder);
        else if (i == MEMORY || i == PIDS)
            return fail(ERR_LIMIT_UNENFORCEABLE, "you may not make a cgroup (v1) with a %s limit",
                        v1_names[i]);
    }
    return 0;
}

static bool offers_limits(const char *folder, const char *list)
{
    scoped_free char *controllers = read_in(folder, list);
    return lists(controllers, "memory") && lists(controllers, "pids");
}

static bool is_ours(const char *folder)
{
    return may_write(folder, ".") && may_write(folder, "cgroup.procs") &&
           offers_limits(folder, "cgroup.controllers");
}

static bool is_systemd_unit(const char *folder)
{
    const char *suffix = strrchr(folder, '.');
    return text_equal(suffix, ".slice") || text_equal(suffix, ".scope") ||
           text_equal(suffix, ".service");
}

/* Spaces beside such a group would slip out from under a limit that someone put on the caller. */
static bool has_own_limit(const char *folder)
{
    scoped_free char *limit = group_limit(folder, 0);
    return limit != NULL;
}

static bool is_delegated(const char *folder, const char *parent, bool insists)
{
    if (getxattr(folder, "user.delegate", NULL, 0) > 0 ||
        getxattr(folder, "trusted.delegate", NULL, 0) > 0)
        return true;
    struct stat own, above;
    if (stat(folder, &own) < 0 || stat(parent, &above) < 0)
        return false;
    /* Root may write to any group, so only a request lets it rearrange one that nobody gave it. */
    return own.st_uid != above.st_uid || (insists && !is_systemd_unit(folder));
}

static int enable_limits(const char *folder)
{
    if (offers_limits(folder, "cgroup.subtree_control"))
        return 0;
    return write_in(folder, "cgroup.subtree_control", "+memory +pids");
}

/* Moves the group's processes to a leaf of it, where its limits still hold for them. */
static int vacate(const char *folder)
{
    scoped_free char *leaf = text_format("%s/" LEAF, folder);
    if (mkdir(leaf, 0755) < 0 && errno != EEXIST)
        return fail_errno(ERR_LIMIT_UNENFORCEABLE, "cannot make %s", leaf);
    for (int tries = 0; tries < VACATE_TRIES; tries++) {
        scoped_free char *pids = read_in(folder, "cgroup.procs");
        for (char *rest = pids, *pid; (pid = strsep(&rest, "\n")) && *pid;)
            write_in(leaf, "cgroup.procs", pid); /* it may have ended; the next step tells */
        if (enable_limits(folder) == 0)
            return 0;
    }
    return fail_errno(ERR_LIMIT_UNENFORCEABLE, "cannot turn on limits beneath %s", folder);
}

static char *own_folder(void)
{
    scoped_free char *group = own_cgroup("");
    return folder_of("", group);
}

static char *vacated(const char *folder)
{
    return vacate(folder) < 0 ? NULL : text_copy(folder);
}

static int fail_to_leave(const char *group, const char *limit)
{
    error_set(ERR_LIMIT_UNENFORCEABLE,
              "your cgroup %s is not delegated to you, and a space outside it would escape its "
              "limit (%s)",
              group, limit);
    return fail_hint("Set Delegate=yes on that unit, or move the limit to the slice above it.");
}

static int check_departure(const char *own, const struct departure *plan,
                           const struct unit_facts *facts)
{
    scoped_free char *folder = text_copy(own);
    const char *group = folder + strlen(MOUNT);
    /* The root of a cgroup namespace is a group like any other, whose name is hidden. */
    if (!plan->may_leave || (!*group && access(MOUNT "/cgroup.type", F_OK) == 0)) {
        error_set(ERR_LIMIT_UNENFORCEABLE,
                  "your cgroup %s is a job's, which a space never leaves, and its memory and pids "
                  "are not delegated to you",
                  *group ? group : "/");
        return fail_hint("Set Delegate=yes in the service, or give systemd-run -p Delegate=yes. "
                         "In a batch job, ask the scheduler for the limit.");
    }
    if (*facts->limit)
        return fail_to_leave(group, facts->limit);
    for (; strlen(group) > plan->kept; *strrchr(folder, '/') = '\0') {
        scoped_free char *limit = group_limit(folder, facts->usual_tasks);
        if (limit)
            return fail_to_leave(group, limit);
    }
    return 0;
}

static char *scope_folder(const struct departure *plan, const char *name)
{
    scoped_free char *unit = text_format("%s.scope", name);
    if (systemd_enter_scope(plan, unit) < 0)
        return NULL;
    scoped_free char *folder = own_folder();
    if (!folder || !text_equal(strrchr(folder, '/') + 1, unit) || !is_ours(folder)) {
        error_set(ERR_LIMIT_UNENFORCEABLE, "systemd does not delegate memory and pids to %s", unit);
        return NULL;
    }
    return vacated(folder);
}

static char *folder_from_systemd(const char *own, const char *name)
{
    struct departure plan = departure_plan(own + strlen(MOUNT), geteuid());
    struct unit_facts facts = {0};
    if ((plan.may_leave || *plan.unit) && systemd_describe(&plan, &facts) < 0)
        return NULL;
    /* Before version 251, a user's manager leaves no mark on a group that it delegates. */
    if (facts.delegated && is_ours(own))
        return vacated(own);
    return check_departure(own, &plan, &facts) < 0 ? NULL : scope_folder(&plan, name);
}

static char *unified_folder(const struct home_request *request, const char *own)
{
    scoped_free char *parent = text_format("%.*s", (int)(strrchr(own, '/') - own), own);
    if (offers_limits(own, "cgroup.subtree_control") && is_ours(own))
        return text_copy(own);
    if (!is_systemd_unit(own) && is_ours(parent) && !has_own_limit(own) &&
        enable_limits(parent) == 0)
        return pointer_take(&parent);
    if (is_ours(own) && is_delegated(own, parent, request->insists))
        return vacated(own);

    scoped_fd systemd = systemd_connect();
    if (systemd >= 0)
        return folder_from_systemd(own, request->name);
    error_set(ERR_LIMIT_UNENFORCEABLE,
              "no cgroup is delegated to you, and no systemd is there to give you one");
    return NULL;
}

static int find_v2(const struct home_request *request, const char *membership,
                   struct cgroup_home *home)
{
    scoped_free char *group = group_in(membership, "");
    scoped_free char *own = folder_of("", group);
    if (!own)
        return fail(ERR_LIMIT_UNENFORCEABLE, "no cgroup with a memory limit is mounted at " MOUNT);
    scoped_free char *folder = unified_folder(request, own);
    if (!folder)
        return -1;
    home->unified = true;
    home->folders[MEMORY] = text_copy(folder);
    home->folders[PIDS] = text_copy(folder);
    home->folders[CPU_TIME] = text_copy(folder);
    /* Even with no --cpus: a recent JVM ignores the memory limit of a group that lacks it. */
    if (write_in(folder, "cgroup.subtree_control", "+cpu") == 0)
        home->folders[CPU] = text_copy(folder);
    return 0;
}

int home_find(const struct home_request *request, struct cgroup_home *home)
{
    scoped_free char *membership = read_membership();
    scoped_free char *v1_group = group_in(membership, "memory");
    if ((v1_group ? find_v1(membership, home) : find_v2(request, membership, home)) < 0)
        return *last_error()->hint ? -1 : fail_hint(ADVICE);
    if (!request->needs_cpu)
        free(pointer_take(&home->folders[CPU]));
    else if (!home->folders[CPU]) {
        error_set(ERR_LIMIT_UNENFORCEABLE, "the cpu controller is not delegated to you");
        return fail_hint("Leave out --cpus, or have root set Delegate=cpu memory pids with "
                         "`systemctl edit user@.service`.");
    }
    return 0;
}

void home_free(struct cgroup_home *home)
{
    for (int i = 0; i < CONTROLLER_COUNT; i++)
        free(pointer_take(&home->folders[i]));
}
