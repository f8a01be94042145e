#include <linux/magic.h>
#include <linux/nsfs.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/vfs.h>
#include <sys/wait.h>

#include "policy/layout.h"
#include "runtime/base/child.h"
#include "runtime/base/io.h"
#include "runtime/base/message.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/verify/verify.h"

static const char *const kinds[] = {"user", "mnt", "net", "pid", "ipc", "uts", "cgroup"};

static ino_t inode_of(int fd)
{
    struct stat found;
    return fstat(fd, &found) < 0 ? 0 : found.st_ino;
}

/* 0 when it cannot be read. */
static ino_t namespace_of(pid_t pid, const char *kind)
{
    char path[64], link[64] = "";
    text_put(path, sizeof path, "/proc/%d/ns/%s", pid, kind);
    const char *number = readlink(path, link, sizeof link - 1) < 0 ? NULL : strchr(link, '[');
    return number ? strtoull(number + 1, NULL, 10) : 0;
}

static void verify_apart(const struct inspection *inspection, size_t index)
{
    static ino_t hosts[COUNT(kinds)]; /* a process that verifies never changes its own */
    const struct expectation *expected = inspection->expected;
    const char *kind = kinds[index];
    if (!hosts[index])
        hosts[index] = namespace_of(getpid(), kind);
    ino_t own = namespace_of(expected->pid, kind), host = hosts[index];
    if (own == 0 || host == 0)
        finding(inspection, "namespaces", "cannot read its %s namespace", kind);
    else if (own == host)
        finding(inspection, "namespaces", "it shares the host's %s namespace", kind);
    else if (expected->apart_from && own == namespace_of(expected->apart_from, kind))
        finding(inspection, "namespaces", "the space and its gatekeeper share a %s namespace",
                kind);
    else if (text_equal(kind, "net") && expected->network >= 0 &&
             own != inode_of(expected->network))
        finding(inspection, "namespaces",
                "it is not in the network namespace that was built for it");
}

static void verify_map(const struct inspection *inspection, const char *name, unsigned long host_id)
{
    scoped_free char *map = inspect_file(inspection, "id_map", name);
    const unsigned long wanted[] = {SPACE_UID, host_id, 1, 0};
    char *at = map;
    for (size_t i = 0; map && i < COUNT(wanted); i++) {
        if (strtoul(at, &at, 10) != wanted[i] || (wanted[i] == 0 && i == 3 && *at != '\n')) {
            finding(inspection, "id_map", "its %s is not the one id %lu", name, host_id);
            break;
        }
    }
}

struct reading {
    int namespace, proc;
};

/* Runs in its parent's memory, while the parent waits. Exits with 0 when the count is 0. */
__attribute__((no_sanitize_address)) static int read_count_inside(void *context)
{
    const struct reading *reading = context;
    char count[2];
    if (syscall(SYS_setns, reading->namespace, CLONE_NEWUSER) < 0)
        return 1;
    long file = syscall(SYS_openat, reading->proc, "sys/user/max_user_namespaces", O_RDONLY);
    return syscall(SYS_read, file, count, 2) == 2 && count[0] == '0' && count[1] == '\n' ? 0 : 1;
}

int inspect_place(const struct inspection *inspection, int root, const char *path)
{
    int place = open_beneath(root, path, O_PATH, 0), ends[2];
    if (place >= 0 || errno != EACCES || channel_pair(ends) < 0)
        return place;
    scoped_fd ours = ends[0], theirs = ends[1];
    pid_t opener = child_fork(0);
    if (opener == 0)
        _exit(setns(inspection->expected->outer_namespace, CLONE_NEWUSER) < 0 ||
              (place = open_beneath(root, path, O_PATH, 0)) < 0 ||
              message_send(theirs, 0, NULL, 0, &place, 1) < 0);
    scoped(message_close) struct message answer = {0};
    if (opener > 0 && child_wait(opener) == 0 && message_receive(ours, &answer, NULL, 0) > 0)
        return fd_take(&answer.fds[0]);
    errno = EACCES;
    return -1;
}

static void verify_user_namespace(const struct inspection *inspection)
{
    scoped_fd user = openat(inspection->process, "ns/user", O_RDONLY | O_CLOEXEC);
    scoped_fd parent = ioctl(user, NS_GET_PARENT);
    if (parent < 0 || inode_of(parent) != inode_of(inspection->expected->outer_namespace)) {
        finding(inspection, "namespaces",
                "its user namespace is not beneath the one that owns its network");
        return;
    }
    /* A namespace's sysctls show only to a process that is in it. */
    struct statfs system;
    int given = inspection->expected->proc;
    bool is_procfs = given > 0 && fstatfs(given, &system) == 0 && system.f_type == PROC_SUPER_MAGIC;
    scoped_fd proc = open_dir_at(given, is_procfs ? "." : "/proc");
    struct reading reading = {user, proc};
    _Alignas(16) char stack[4096];
    int status = -1;
    pid_t reader =
        clone(read_count_inside, stack + sizeof stack, CLONE_VM | CLONE_VFORK | SIGCHLD, &reading);
    if (reader < 0 || TEMP_FAILURE_RETRY(waitpid(reader, &status, 0)) < 0 || status != 0)
        finding(inspection, "user_namespace_count", "it may make further user namespaces");
}

void verify_namespaces(const struct inspection *inspection)
{
    const struct expectation *expected = inspection->expected;
    for (size_t i = 0; i < COUNT(kinds); i++)
        verify_apart(inspection, i);
    verify_map(inspection, "uid_map", inspection->expected->uid);
    verify_map(inspection, "gid_map", inspection->expected->gid);
    if (expected->has_own_id && (expected->uid == geteuid() || expected->gid == getegid()))
        finding(inspection, "id_map", "it should have an id of its own, and has the caller's");
    verify_user_namespace(inspection);
}
