#include "runtime/sandbox/sandbox.h"

#include <limits.h>
#include <linux/sched.h>
#include <poll.h>
#include <sched.h>
#include <signal.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/single_threaded.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "runtime/base/child.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/sandbox/rootfs/mounts.h"
#include "runtime/wire/startup.h"

#define STARTUP_LIMIT_MS 60000
#define CHANNEL 3

int helper_open(const char *name)
{
    scoped_free char *relative = text_format("libexec/spacerun/%s", name);
    scoped_free char *path = installed_path(relative);
    int program = open(path, O_PATH | O_CLOEXEC);
    if (program >= 0)
        return program;
    error_set_errno(ERR_INSTALLATION_INCOMPLETE, "cannot open %s", path);
    return fail_hint("Install spacerun again. Its libexec folder must stay beside its bin folder.");
}

/* G5: an ignored or blocked signal, like a umask, would pass through exec. */
static void forget_caller(void)
{
    for (int number = 1; number < NSIG; number++)
        signal(number, SIG_DFL);
    child_unblock_signals();
    umask(022);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
}

/* The working directory, unlike a descriptor, moves along into the new mount namespace. */
static int enter_mounts(int folder)
{
    if (fchdir(folder) < 0 || unshare(CLONE_NEWNS) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot make the sandbox's mount namespace");
    mounts_cover_proc();
    return 0;
}

static int enter(const struct placement *placement, int channel)
{
    if (placement->cgroups && cgroups_enter(placement->cgroups, placement->part) < 0)
        return -1;
    if (outer_become(placement->outer) < 0)
        return -1;
    /* It must be dumpable to write its own id map later. */
    prctl(PR_SET_DUMPABLE, 1);
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    if (placement->network < 0 ? unshare(CLONE_NEWNET) < 0
                               : setns(placement->network, CLONE_NEWNET) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot enter a network namespace");
    if (placement->folder && enter_mounts(placement->folder) < 0)
        return -1;
    if (placement->open_sockets) {
        struct message sockets = {0};
        int count = placement->open_sockets(placement->context, sockets.fds);
        if (count < 0)
            return -1;
        sockets.fds[count++] = open_dir_at(AT_FDCWD, "/proc");
        if (message_send(channel, STARTUP_SOCKETS, NULL, 0, sockets.fds, (size_t)count) < 0)
            return fail_errno(ERR_SANDBOX_FAILED, "cannot hand over the network's sockets");
    }
    if (unshare(CLONE_NEWIPC | CLONE_NEWUTS | CLONE_NEWCGROUP) < 0 || setsid() < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot make the sandbox's namespaces");
    forget_caller();
    return 0;
}

/* A sandbox that is about to start. */
struct birth {
    const struct placement *placement;
    sandbox_body *body;
    const void *context;
    int ours, theirs; /* the ends of its channel */
};

static _Noreturn void live(const struct birth *birth)
{
    if (enter(birth->placement, birth->theirs) == 0)
        birth->body(birth->context, birth->theirs);
    startup_fail(birth->theirs);
}

/* Like fork(), with flags, and straight into a cgroup (v2) if the placement has one. */
static pid_t fork_with(const struct placement *placement, uint64_t flags)
{
    int cgroup =
        placement->cgroups ? cgroups_clone_target(placement->cgroups, placement->part) : -1;
    if (cgroup < 0)
        return (pid_t)syscall(SYS_clone, flags | SIGCHLD, NULL, NULL, NULL, NULL);
    struct clone_args arguments = {.flags = flags | CLONE_INTO_CGROUP,
                                   .exit_signal = flags & CLONE_PARENT ? 0 : SIGCHLD,
                                   .cgroup = (uint64_t)cgroup};
    return (pid_t)syscall(SYS_clone3, &arguments, sizeof arguments);
}

/* Only a process can make a user namespace, so the first sandbox is born with the outer one. */
static int spawn_founder(const struct birth *birth, pid_t *pid)
{
    pid_t child = fork_with(birth->placement, CLONE_NEWUSER | CLONE_NEWPID);
    if (child == 0) {
        struct message mapped;
        close(birth->ours);
        if (message_receive(birth->theirs, &mapped, NULL, 0) <= 0)
            _exit(1);
        live(birth);
    }
    if (child < 0 && (errno == EPERM || errno == EACCES || errno == ENOSPC || errno == EINVAL))
        return fail_errno(ERR_NAMESPACES_DENIED, "the kernel denies a user namespace");
    if (child < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot start a sandbox");
    *pid = child;
    if (outer_adopt(birth->placement->outer, child) < 0)
        return -1;
    if (message_send(birth->ours, STARTUP_MAPPED, NULL, 0, NULL, 0) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot reach a new sandbox");
    return 0;
}

/* Joins the outer user namespace, starts the sandbox, and reports its pid, or -errno. */
static _Noreturn void go_between(const struct birth *birth, int report)
{
    close(birth->ours);
    pid_t pid = setns(birth->placement->outer->namespace, CLONE_NEWUSER) < 0
                    ? -1
                    : fork_with(birth->placement, CLONE_PARENT | CLONE_NEWPID);
    if (pid == 0)
        live(birth);
    pid = pid < 0 ? -errno : pid;
    _exit(write_all(report, &pid, sizeof pid) < 0);
}

static int spawn_joiner(const struct birth *birth, pid_t *pid)
{
    int report[2];
    if (pipe2(report, O_CLOEXEC) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot make a pipe");
    scoped_fd report_in = report[0], report_out = report[1];

    /*
     * A process cannot come back from a user namespace, so a go-between joins it for us. vfork()
     * spares a copy of our memory, but only fork() frees the locks that another thread may hold.
     */
    // NOLINTNEXTLINE(*vfork,*Vfork)
    volatile pid_t between = __libc_single_threaded ? vfork() : fork();
    if (between == 0)
        go_between(birth, report_out); // NOLINT(*Vfork)
    pid_t child = -errno;
    fd_close(&report_out);
    if (between > 0) {
        if (TEMP_FAILURE_RETRY(read(report_in, &child, sizeof child)) != sizeof child)
            child = -ECHILD;
        child_wait(between);
    }
    if (child <= 0) {
        errno = -child;
        return fail_errno(ERR_SANDBOX_FAILED, "cannot start a sandbox");
    }
    *pid = child;
    return 0;
}

/* The youngest call that a sandbox needs. With these arguments it changes nothing. */
static int require_recent_kernel(void)
{
    if (syscall(SYS_mount_setattr, -1, "", 0, NULL, (size_t)0) == 0 || errno != ENOSYS)
        return 0;
    error_set(ERR_KERNEL_TOO_OLD, "this kernel is too old: it has no mount_setattr call");
    return fail_hint("spacerun needs Linux 5.15 or later. In a container, its seccomp profile must "
                     "allow that call.");
}

int sandbox_spawn(const struct placement *placement, sandbox_body *body, const void *context,
                  struct sandbox *sandbox)
{
    int ends[2];
    if (require_recent_kernel() < 0)
        return -1;
    if (channel_pair(ends) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot make a channel");
    scoped_fd ours = ends[0], theirs = ends[1];
    struct birth birth = {placement, body, context, ours, theirs};
    *sandbox = (struct sandbox)SANDBOX_INIT;
    if ((placement->outer->namespace < 0 ? spawn_founder : spawn_joiner)(&birth, &sandbox->pid) < 0)
        return -1;
    sandbox->channel = fd_take(&ours);
    sandbox->pidfd = (int)syscall(SYS_pidfd_open, sandbox->pid, 0);
    return sandbox->pidfd < 0 ? fail_errno(ERR_SANDBOX_FAILED, "cannot watch a sandbox") : 0;
}

int sandbox_execute(int program, const char *name, int channel)
{
    int null = open("/dev/null", O_RDWR | O_CLOEXEC);
    int moved = fcntl(program, F_DUPFD_CLOEXEC, CHANNEL + 1);
    if (null < 0 || moved < 0 || dup2(null, 0) < 0 || dup2(null, 1) < 0 || dup2(null, 2) < 0 ||
        dup2(channel, CHANNEL) < 0 || fcntl(CHANNEL, F_SETFD, 0) < 0 ||
        syscall(SYS_close_range, CHANNEL + 1, ~0U, CLOSE_RANGE_CLOEXEC) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot arrange the descriptors of %s", name);
    char *arguments[] = {(char *)name, NULL}, *environment[] = {NULL};
    syscall(SYS_execveat, moved, "", arguments, environment, AT_EMPTY_PATH);
    error_set_errno(ERR_INSTALLATION_INCOMPLETE, "cannot execute %s", name);
    return fail_hint(
        "The files in libexec/spacerun need mode 755, on a file system that allows execution.");
}

int sandbox_await(const struct sandbox *sandbox, uint32_t type, struct message *message)
{
    struct message received;
    struct error error = {0};
    if (wait_for_fd(sandbox->channel, POLLIN, STARTUP_LIMIT_MS) <= 0 ||
        message_receive(sandbox->channel, &received, &error, sizeof error) <= 0)
        return fail(ERR_SANDBOX_FAILED, "a sandbox ended or hung while it was being built");
    if (received.type == type && message) {
        *message = received;
        return 0;
    }
    message_close(&received);
    if (received.type == type)
        return 0;
    if (received.type != STARTUP_FAILED)
        return fail(ERR_SANDBOX_FAILED, "a sandbox sent a message out of turn");
    error_set(ERR_SANDBOX_FAILED, "%.*s", (int)sizeof error.message, error.message);
    error_set_hint("%.*s", (int)sizeof error.hint, error.hint);
    last_error()->cause = error.cause;
    error.code[sizeof error.code - 1] = '\0';
    return fail_as_received(error.code);
}

int sandbox_open(const struct sandbox *sandbox, const char *name)
{
    char path[64];
    text_put(path, sizeof path, "/proc/%d/%s", sandbox->pid, name);
    return open(path, O_RDONLY | O_CLOEXEC);
}

void sandbox_kill(const struct sandbox *sandbox)
{
    /* It is our child and has not been waited for, so the pid is still its own. */
    if (sandbox->pid > 0)
        kill(sandbox->pid, SIGKILL);
}

void sandbox_end(struct sandbox *sandbox)
{
    sandbox_kill(sandbox);
    /* The kernel lets a PID 1 finish dying only when the rest of its namespace is gone. */
    if (sandbox->pid > 0)
        child_wait(sandbox->pid);
    fd_close(&sandbox->pidfd);
    fd_close(&sandbox->channel);
    fd_close(&sandbox->proc);
    sandbox->pid = 0;
}
