/*
 * A space never leaves its caller's limits (G11). Only a plain unit of systemd's is ever left,
 * and only while it carries no limit that would stay behind. A group that anyone else has made, as
 * a batch scheduler does, is a limit in itself: its maker counts and kills by it.
 */
#include "runtime/sandbox/cgroup/departure.h"

#include <dirent.h>
#include <fnmatch.h>
#include <linux/bpf.h>
#include <sys/syscall.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define FILE_LIMIT 65536
#define USUAL_WEIGHT 100
#define AS_GOOD_AS_NONE (1ULL << 62) /* some kernels show hugetlb's "max" as a number */

static bool matches(const char *name, const char *pattern)
{
    return fnmatch(pattern, name, FNM_PATHNAME) == 0;
}

/* Gives what follows the slices at the start of the path, and the name of the last of them. */
static const char *skip_slices(const char *path, char slice[NAME_MAX + 1])
{
    while (*path) {
        const char *end = strchrnul(path + 1, '/');
        scoped_free char *name = text_format("%.*s", (int)(end - path - 1), path + 1);
        if (!matches(name, "*.slice"))
            break;
        text_put(slice, NAME_MAX + 1, "%s", name);
        path = end;
    }
    return path;
}

static bool is_unit(const char *rest)
{
    return matches(rest, "/*.scope") || matches(rest, "/*.service");
}

/* A desktop starts its programs as app-*.scope or app-*.service, and each tab in a scope. */
static void plan_from_user_manager(const char *group, const char *manager, uid_t caller,
                                   struct departure *plan)
{
    char slice[NAME_MAX + 1] = "-.slice";
    const char *unit = skip_slices(strchr(manager + 1, '/'), slice);
    scoped_free char *own_manager = text_format("/user@%u.service/", caller);
    if (caller != 0 && !text_after(manager, own_manager))
        return;
    bool is_terminal = matches(unit, "/app-*") || matches(unit, "/*-spawn-*");
    /* Root does not ask a user's manager, so it could not know a job's RuntimeMaxSec. */
    plan->may_leave = is_unit(unit) && (caller != 0 || is_terminal);
    if (caller == 0 || !plan->may_leave)
        return;
    plan->kept = (size_t)(unit - group);
    plan->in_user_manager = true;
    /* A desktop stops its own units at a logout, which a space may outlive. */
    plan->stops_with_unit = !is_terminal;
    text_put(plan->slice, sizeof plan->slice, "%s", slice);
    text_put(plan->unit, sizeof plan->unit, "%s", unit + 1);
}

struct departure departure_plan(const char *group, uid_t caller)
{
    struct departure plan = {0};
    const char *unit = skip_slices(group, plan.slice);
    plan.kept = (size_t)(unit - group);
    if (text_after(unit, "/user@") && strchr(unit + 1, '/')) {
        plan_from_user_manager(group, unit, caller, &plan);
        return plan;
    }
    plan.may_leave = !*group || is_unit(unit);
    if (is_unit(unit))
        text_put(plan.unit, sizeof plan.unit, "%s", unit + 1);
    if (caller == 0) {
        /* WSL starts its shells in init.scope. */
        plan.stops_with_unit =
            is_unit(unit) && !matches(unit, "/session-*.scope") && !text_equal(unit, "/init.scope");
        return plan;
    }
    /* A user's scope lies in that user's slice, and can be tied to no unit of the system's. */
    scoped_free char *own_slice = text_format("user-%u.slice", caller);
    if (!text_equal(plan.slice, own_slice))
        plan.kept = 0;
    plan.slice[0] = '\0';
    return plan;
}

/* "max", "8:0 rbps=max wbps=4096", "sev 3". */
static bool has_ceiling(char *text)
{
    for (const char *word; (word = strsep(&text, " =\n"));)
        if (text_made_of(word, DIGITS ".", 1, 32) && strtoull(word, NULL, 10) < AS_GOOD_AS_NONE)
            return true;
    return false;
}

/* By the form of the name, so that a controller which is newer than this file counts too. */
static bool is_limit(int group, const char *name, uint64_t usual_tasks)
{
    bool ceiling = matches(name, "*.max") || matches(name, "*.high");
    bool set = text_equal(name, "cpuset.cpus") || text_equal(name, "cpuset.mems");
    bool weight = matches(name, "*.weight");
    if (!ceiling && !set && !weight)
        return false;
    scoped_free char *text = read_file_at(group, name, FILE_LIMIT, NULL);
    if (!text)
        return errno != EISDIR;
    if (set)
        return text[strspn(text, "\n")] != '\0';
    if (weight)
        return strtoull(text_after(text, "default ") ?: text, NULL, 10) < USUAL_WEIGHT;
    if (text_equal(name, "cpu.max"))
        *strchrnul(text, ' ') = '\0'; /* the period follows */
    if (usual_tasks && text_equal(name, "pids.max") && strtoull(text, NULL, 10) == usual_tasks)
        return false;
    return has_ceiling(text);
}

/* v2 limits devices and addresses with programs. The kernel shows them to root alone. */
static bool has_program(int group)
{
    static const enum bpf_attach_type hooks[] = {
        BPF_CGROUP_DEVICE,        BPF_CGROUP_INET_INGRESS,     BPF_CGROUP_INET_EGRESS,
        BPF_CGROUP_SOCK_OPS,      BPF_CGROUP_INET_SOCK_CREATE, BPF_CGROUP_INET4_BIND,
        BPF_CGROUP_INET6_BIND,    BPF_CGROUP_INET4_POST_BIND,  BPF_CGROUP_INET6_POST_BIND,
        BPF_CGROUP_INET4_CONNECT, BPF_CGROUP_INET6_CONNECT,    BPF_CGROUP_UDP4_SENDMSG,
        BPF_CGROUP_UDP6_SENDMSG,  BPF_CGROUP_SYSCTL,           BPF_CGROUP_SETSOCKOPT,
    };
    for (size_t i = 0; i < COUNT(hooks) && geteuid() == 0; i++) {
        union bpf_attr request;
        memset(&request, 0, sizeof request);
        request.query.target_fd = (uint32_t)group;
        request.query.attach_type = hooks[i];
        if (syscall(SYS_bpf, BPF_PROG_QUERY, &request, sizeof request) == 0 &&
            request.query.prog_cnt > 0)
            return true;
    }
    return false;
}

char *group_limit(const char *folder, uint64_t usual_tasks)
{
    DIR *group = opendir(folder);
    if (!group)
        return text_copy("it cannot be read");
    char *limit = NULL;
    for (const struct dirent *entry; !limit && (entry = readdir(group));)
        if (is_limit(dirfd(group), entry->d_name, usual_tasks))
            limit = text_copy(entry->d_name);
    if (!limit && has_program(dirfd(group)))
        limit = text_copy("a BPF program for devices or the network");
    closedir(group);
    return limit;
}
