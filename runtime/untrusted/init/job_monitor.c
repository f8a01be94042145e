/*
 * A job monitor stands between init and a command that needs more than a parent:
 *
 * - With a terminal it leads the session. The kernel discards Ctrl-Z for a group whose parent is in
 *   another session, and someone must see the stop and tell the user's side.
 * - With a time-out it adopts the command's orphans, and so can find all that the command started.
 *
 * The agent can kill a job monitor. That ends nothing but this service: G12 rests on the PID
 * namespace.
 */
#include <poll.h>
#include <signal.h>
#include <stdio.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/proc.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/untrusted/init/job.h"

static pid_t parent_of(pid_t pid)
{
    char path[32];
    struct proc_stat stat;
    text_put(path, sizeof path, "/proc/%d", pid);
    return proc_stat_read(AT_FDCWD, path, &stat) ? (pid_t)stat.parent : 0;
}

static void signal_descendants(int number)
{
    pid_t self = getpid();
    scoped(dir_close) DIR *proc = opendir("/proc");
    for (const struct dirent *entry; proc && (entry = readdir(proc));) {
        pid_t pid = (pid_t)strtol(entry->d_name, NULL, 10), above = pid;
        while (above > 1 && above != self)
            above = parent_of(above);
        if (above != self || pid == self)
            continue;
        /* A whole group at once also catches a process that forks faster than we can list. */
        pid_t group = getpgid(pid);
        kill(number == SIGKILL && group > 1 && group != getpgrp() ? -group : pid, number);
    }
}

static bool children_left(void)
{
    pid_t pid;
    while ((pid = waitpid(-1, NULL, WNOHANG)) > 0)
        continue;
    return pid == 0;
}

static void end_descendants(int children)
{
    signal_descendants(SIGTERM);
    int64_t deadline = monotonic_ms() + TIMEOUT_GRACE_MS;
    while (children_left()) {
        int64_t left = deadline - monotonic_ms();
        if (left <= 0)
            signal_descendants(SIGKILL);
        wait_for_fd(children, POLLIN, left > 0 ? left : 10);
        children_acknowledge(children);
    }
}

/* A leader's end hangs up the foreground group, where a filter may still hold the last output. */
static void take_foreground(void)
{
    scoped_fd terminal = open("/dev/tty", O_RDWR | O_NONBLOCK | O_CLOEXEC);
    tcsetpgrp(terminal, getpgrp());
}

static void reap(struct job *job, bool terminal)
{
    int status;
    for (pid_t pid; (pid = waitpid(-1, &status, WNOHANG | (terminal ? WUNTRACED : 0))) > 0;) {
        if (pid == job->pid && WIFSTOPPED(status)) {
            job_report(job, JOB_SUSPENDED, 0);
        } else if (pid == job->pid) {
            if (terminal)
                take_foreground();
            job_report(job, JOB_EXITED, shell_status(status));
            _exit(shell_status(status));
        }
    }
}

void job_monitor_run(const struct run_request *request, struct message *message)
{
    struct job job;
    close_all_but(message->fds, message->fd_count);
    prctl(PR_SET_CHILD_SUBREAPER, 1);
    int children = children_open();
    if (!job_start(&job, request, message))
        _exit(127);

    int64_t deadline = monotonic_ms() + request->timeout_ms;
    for (;;) {
        int64_t left = deadline - monotonic_ms();
        if (request->timeout_ms && left <= 0) {
            end_descendants(children);
            job_report(&job, JOB_TIMED_OUT, 0);
            _exit(124);
        }
        struct pollfd watch[] = {{children, POLLIN, 0}, {job_descriptor(&job), POLLIN, 0}};
        poll(watch, COUNT(watch),
             !request->timeout_ms ? -1
             : left > INT32_MAX   ? INT32_MAX
                                  : (int)left);
        if (watch[1].revents)
            job_serve(&job);
        children_acknowledge(children);
        reap(&job, request->terminal);
    }
}
