/*
 * plain-disk nfs3|nfs4|no-links STEP SCRIPT COMMAND...: runs the command as if on such a disk.
 *
 * On each, a rename with flags gives EINVAL. So does a lease, but on nfs4 that gives EAGAIN, as it
 * does there without a delegation. On no-links, a link to a free name gives EOPNOTSUPP.
 *
 * The steps are the renames, links and unlinks of the process that writes for an apply, from 1.
 * Before that step, sh runs the script, with $COMMAND and $WRITER as the ids of the two processes.
 * If the script exits with a status, the step fails with that as its errno.
 */
#include <err.h>
#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/filter.h>
#include <linux/magic.h>
#include <linux/seccomp.h>
#include <pthread.h>
#include <spawn.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/ioctl.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <sys/vfs.h>
#include <sys/wait.h>
#include <unistd.h>

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define RETURN(action) BPF_STMT(BPF_RET | BPF_K, action)
#define RETURN_IF(value, action) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, 1), RETURN(action)
#define PASS_ON (-1)

static const char *kind, *script;
static long steps_left;
static int listener;
static _Atomic pid_t command;

static bool is_kind(const char *name)
{
    return strcmp(kind, name) == 0;
}

/* Only for regular files, so that /proc and cgroups are still known by their folders. */
static int report_nfs(const struct seccomp_notif *call)
{
    char path[64];
    struct stat status;
    struct statfs system;
    snprintf(path, sizeof path, "/proc/%u/fd/%d", call->pid, (int)call->data.args[0]);
    if (stat(path, &status) < 0 || !S_ISREG(status.st_mode) || statfs(path, &system) < 0)
        return PASS_ON;
    system.f_type = NFS_SUPER_MAGIC;
    struct iovec here = {&system, sizeof system};
    struct iovec there = {(void *)call->data.args[1], sizeof system};
    return process_vm_writev((pid_t)call->pid, &here, 1, &there, 1, 0) < 0 ? errno : 0;
}

/* The kernel says EEXIST before it asks the file system. */
static int refuse_link(const struct seccomp_notif *call)
{
    char name[NAME_MAX + 1] = "", path[PATH_MAX];
    struct iovec here = {name, NAME_MAX}, there = {(void *)call->data.args[3], NAME_MAX};
    if (process_vm_readv((pid_t)call->pid, &here, 1, &there, 1, 0) < 0)
        return errno;
    snprintf(path, sizeof path, "/proc/%u/fd/%d/%s", call->pid, (int)call->data.args[2], name);
    return lstat(path, &(struct stat){0}) == 0 ? EEXIST : EOPNOTSUPP;
}

static int run_script(pid_t writer)
{
    char *line;
    pid_t shell;
    int status;
    if (asprintf(&line, "COMMAND=%d WRITER=%d; %s", command, writer, script) < 0 ||
        posix_spawn(&shell, "/bin/sh", NULL, NULL, (char *[]){"sh", "-c", line, NULL}, environ) ||
        waitpid(shell, &status, 0) < 0)
        errx(99, "cannot run the script");
    free(line);
    return WEXITSTATUS(status);
}

/* An errno, 0 for a call that is done, or PASS_ON. */
static int answer(const struct seccomp_notif *call)
{
    pid_t caller = (pid_t)call->pid;
    if (call->data.nr == SYS_fstatfs)
        return report_nfs(call);
    if (call->data.nr == SYS_renameat2 && (unsigned)call->data.args[4])
        return EINVAL;
    if ((int)call->data.args[0] == AT_FDCWD) /* git's */
        return PASS_ON;
    int error = getsid(caller) == caller && --steps_left == 0 ? run_script(caller) : 0;
    if (error)
        return error;
    return call->data.nr == SYS_linkat && is_kind("no-links") ? refuse_link(call) : PASS_ON;
}

static void *serve(void *ready)
{
    pthread_barrier_wait(ready);
    for (;;) {
        struct seccomp_notif call = {0};
        if (ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &call) < 0)
            continue;
        int error = answer(&call);
        struct seccomp_notif_resp reply = {.id = call.id};
        if (error == PASS_ON)
            reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
        else
            reply.error = -error;
        ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, &reply);
    }
    return NULL;
}

static int install_filter(void)
{
    struct sock_filter code[] = {
        LOAD(nr),
        RETURN_IF(SYS_renameat, SECCOMP_RET_USER_NOTIF),
        RETURN_IF(SYS_renameat2, SECCOMP_RET_USER_NOTIF),
        RETURN_IF(SYS_linkat, SECCOMP_RET_USER_NOTIF),
        RETURN_IF(SYS_unlinkat, SECCOMP_RET_USER_NOTIF),
        RETURN_IF(SYS_fstatfs, SECCOMP_RET_USER_NOTIF),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_fcntl, 0, 3),
        LOAD(args[1]),
        RETURN_IF(F_SETLEASE, SECCOMP_RET_ERRNO | (is_kind("nfs4") ? EAGAIN : EINVAL)),
        RETURN(SECCOMP_RET_ALLOW),
    };
    struct sock_fprog program = {sizeof code / sizeof *code, code};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) < 0)
        return -1;
    return (int)syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER,
                        &program);
}

int main(int argc, char **argv)
{
    if (argc < 5)
        errx(99, "no command");
    kind = argv[1];
    steps_left = strtol(argv[2], NULL, 10);
    script = argv[3];

    /* The thread comes first, so that it and the script are outside the filter. */
    static pthread_barrier_t ready;
    pthread_t server;
    if (pthread_barrier_init(&ready, NULL, 2) || pthread_create(&server, NULL, serve, &ready))
        errx(99, "cannot start a thread");
    if ((listener = install_filter()) < 0)
        err(99, "seccomp");
    pthread_barrier_wait(&ready);
    pid_t child;
    int status;
    if (posix_spawnp(&child, argv[4], NULL, NULL, argv + 4, environ))
        errx(99, "cannot run %s", argv[4]);
    command = child;
    if (waitpid(child, &status, 0) < 0)
        err(99, "wait");
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}
