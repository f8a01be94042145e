/*
 * G11. The kernel keeps some counts for each host user, and an ordinary user's space counts as that
 * user. A space gets half of each, so that it cannot starve the user's other programs, or spacerun.
 */
#include "runtime/sandbox/quotas.h"

#include <sys/resource.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

/* Descriptors in flight on Unix sockets are counted against the sender's RLIMIT_NOFILE. */
static const int halved_limits[] = {RLIMIT_NOFILE, RLIMIT_SIGPENDING, RLIMIT_MSGQUEUE};

static const struct {
    const char *hosts, *ours;
} halved_settings[] = {
    {"sys/fs/inotify/max_user_instances", "sys/user/max_inotify_instances"},
    {"sys/fs/inotify/max_user_watches", "sys/user/max_inotify_watches"},
};

static int halve_limit(int resource)
{
    struct rlimit now;
    if (getrlimit(resource, &now) < 0)
        return -1;
    return setrlimit(resource, &(struct rlimit){now.rlim_cur / 2, now.rlim_cur / 2});
}

static int halve_setting(int proc, const char *hosts, const char *ours)
{
    char half[24];
    scoped_free char *whole = read_file_at(proc, hosts, 64, NULL);
    if (!whole)
        return errno == ENOENT ? 0 : -1;
    text_put(half, sizeof half, "%ld", strtol(whole, NULL, 10) / 2);
    return write_existing_at(proc, ours, half);
}

/* Set after the user namespace exists, it counts only the processes in there. */
int limit_processes(uint64_t limit)
{
    struct rlimit now;
    if (getrlimit(RLIMIT_NPROC, &now) == 0 && now.rlim_max < limit)
        limit = now.rlim_max;
    if (setrlimit(RLIMIT_NPROC, &(struct rlimit){limit, limit}) < 0)
        return fail_errno(ERR_LIMIT_UNENFORCEABLE, "cannot limit the number of processes");
    return 0;
}

int limit_shares(int proc)
{
    for (size_t i = 0; i < COUNT(halved_settings); i++)
        if (halve_setting(proc, halved_settings[i].hosts, halved_settings[i].ours) < 0)
            return fail_errno(ERR_LIMIT_UNENFORCEABLE, "cannot set %s", halved_settings[i].ours);
    for (size_t i = 0; i < COUNT(halved_limits); i++)
        if (halve_limit(halved_limits[i]) < 0)
            return fail_errno(ERR_LIMIT_UNENFORCEABLE, "cannot lower a resource limit");
    return 0;
}
