/*
 * The kernel keeps no count of forks that RLIMIT_NPROC refused, or of writes that a full tmpfs did.
 * So init looks: often while the figures move, and seldom while they rest.
 *
 * A program can reach the process limit and be gone between two looks. But each process and thread
 * takes a new pid, so there were never more than at the last count and the pids given out since.
 */
#include "runtime/untrusted/init/gauges.h"

#include <poll.h>
#include <sys/param.h>
#include <sys/resource.h>
#include <sys/vfs.h>

#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/message.h"
#include "runtime/base/proc.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/wire/init.h"

#define SHORTEST_PAUSE_MS 10
#define LONGEST_PAUSE_MS 500

static int64_t pause_ms = SHORTEST_PAUSE_MS, due;

static int64_t last_pid(void)
{
    scoped_free char *text = read_file_at(AT_FDCWD, "/proc/loadavg", 256, NULL);
    const char *field = text ? strrchr(text, ' ') : NULL;
    return field ? strtoll(field, NULL, 10) : 0;
}

static int64_t count_tasks(void)
{
    scoped(dir_close) DIR *proc = opendir("/proc");
    int64_t count = 0;
    struct proc_stat stat;
    for (const struct dirent *entry; proc && (entry = readdir(proc));)
        if (text_made_of(entry->d_name, DIGITS, 1, 10) &&
            proc_stat_read(dirfd(proc), entry->d_name, &stat))
            count += (int64_t)stat.threads;
    return count;
}

static uint32_t read_processes(uint64_t *figures)
{
    static int64_t counted = 1, pid_then = 1;
    struct rlimit limit = {0};
    getrlimit(RLIMIT_NPROC, &limit);
    int64_t pid = last_pid(), given = pid - pid_then, room = (int64_t)limit.rlim_cur - counted;
    *figures += (uint64_t)pid;
    /* Counting is slow, so it waits until half the room may be gone, or the pids wrap around. */
    if (given == 0 || (given > 0 && given < room / 2))
        return 0;
    pid_then = pid;
    counted = count_tasks();
    if (given < room)
        return 0;
    /* A shell that cannot fork gives up, and its job monitor with it. */
    return counted + 2 >= (int64_t)limit.rlim_cur ? GAUGE_AT(GAUGE_PROCESSES)
                                                  : GAUGE_NEAR(GAUGE_PROCESSES);
}

static uint32_t read_folder(const char *path, enum gauge gauge, uint64_t *figures)
{
    struct statfs now;
    if (statfs(path, &now) < 0)
        return 0;
    *figures += now.f_bavail + now.f_ffree;
    if (now.f_bavail == 0 || now.f_ffree == 0)
        return GAUGE_AT(gauge);
    return now.f_bavail < now.f_blocks / 10 || now.f_ffree < now.f_files / 10 ? GAUGE_NEAR(gauge)
                                                                              : 0;
}

void gauges_read(bool asked)
{
    static uint64_t figures_before;
    uint64_t figures = 0;
    int64_t began = monotonic_ms();
    uint32_t seen = read_processes(&figures) | read_folder("/tmp", GAUGE_TMP, &figures) |
                    read_folder("/dev/shm", GAUGE_SHM, &figures) | (asked ? GAUGES_ASKED : 0);
    if (seen && wait_for_fd(INIT_CHANNEL, POLLOUT, 0) > 0)
        message_send(INIT_CHANNEL, INIT_GAUGES, &seen, sizeof seen, NULL, 0);
    pause_ms = figures == figures_before ? pause_ms + pause_ms / 4 : SHORTEST_PAUSE_MS;
    int64_t now = monotonic_ms();
    pause_ms = MIN(MAX(pause_ms, 10 * (now - began)), LONGEST_PAUSE_MS);
    due = now + pause_ms;
    figures_before = figures;
}

void gauges_hurry(void)
{
    pause_ms = SHORTEST_PAUSE_MS;
    due = monotonic_ms() + pause_ms;
}

int gauges_tend(void)
{
    if (monotonic_ms() >= due)
        gauges_read(false);
    int64_t left = due - monotonic_ms();
    return (int)MAX(left, 0);
}
