/*
 * --disk. An ordinary user can set no quota, so a child measures the space's files again and again.
 * It works from the outer user namespace, where it can enter folders that the agent has closed.
 */
#include <glob.h>
#include <sched.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/syscall.h>

#include "runtime/base/child.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"
#include "runtime/supervisor/supervisor.h"

#define PAUSE_MS 500
/* A large tree is measured less often, so that watching takes at most a tenth of a core. */
#define PAUSE_FACTOR 10
/* What a space that starts over its limit may still write while its user clears it out. */
#define CLEARING_ROOM (1 << 20)
#define UNMEASURED UINT64_MAX

static uint64_t *measured; /* shared with the child */
static uint64_t ceiling;
static int64_t began_at;

/* Files that are open and have no name, as tmpfile() makes them. */
static uint64_t nameless_bytes(const struct supervisor *supervisor)
{
    char pattern[64];
    glob_t open_files;
    struct stat folder, file;
    text_put(pattern, sizeof pattern, "/proc/%d/root/proc/[0-9]*/fd/*", supervisor->init.pid);
    if (fstatat(supervisor->space->dir, "work", &folder, 0) < 0 ||
        glob(pattern, GLOB_NOSORT, NULL, &open_files) != 0)
        return 0;
    json_auto_t *seen = json_object();
    uint64_t bytes = 0;
    for (size_t i = 0; i < open_files.gl_pathc; i++) {
        char inode[24];
        if (stat(open_files.gl_pathv[i], &file) < 0 || file.st_nlink > 0 ||
            file.st_dev != folder.st_dev)
            continue;
        text_put(inode, sizeof inode, "%ju", (uintmax_t)file.st_ino);
        bytes += json_object_get(seen, inode) ? 0 : (uint64_t)file.st_blocks * 512;
        json_object_set_new(seen, inode, json_true());
    }
    globfree(&open_files);
    return bytes;
}

static void start_meter(struct supervisor *supervisor)
{
    const int keep[] = {supervisor->outer.namespace, supervisor->space->dir};
    uint64_t work, home;
    *measured = UNMEASURED;
    began_at = monotonic_ms();
    if ((supervisor->disk_meter.pid = child_fork(0)) != 0)
        return;
    if (close_all_but(keep, COUNT(keep)) == 0 &&
        setns(supervisor->outer.namespace, CLONE_NEWUSER) == 0 &&
        tree_size(supervisor->space->dir, "work", &work) == 0 &&
        tree_size(supervisor->space->dir, "home", &home) == 0)
        *measured = work + home + nameless_bytes(supervisor);
    _exit(0);
}

static void measure(evutil_socket_t fd, short events, void *context);

static void on_measured(evutil_socket_t pidfd, short events, void *context)
{
    (void)pidfd, (void)events;
    struct supervisor *supervisor = context;
    sandbox_end(&supervisor->disk_meter);
    int64_t pause = (monotonic_ms() - began_at) * PAUSE_FACTOR;
    if (*measured <= supervisor->limits->disk_bytes)
        ceiling = supervisor->limits->disk_bytes;
    if (*measured > ceiling)
        stop_begin(supervisor, 0, "disk");
    else
        supervisor_after(supervisor, pause > PAUSE_MS ? pause : PAUSE_MS, measure);
}

static void measure(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct supervisor *supervisor = context;
    struct sandbox *meter = &supervisor->disk_meter;
    start_meter(supervisor);
    meter->pidfd = (int)syscall(SYS_pidfd_open, meter->pid, 0);
    if (meter->pidfd >= 0 && event_base_once(supervisor->base, meter->pidfd, EV_READ, on_measured,
                                             supervisor, NULL) == 0)
        return;
    sandbox_end(meter);
    supervisor_after(supervisor, PAUSE_MS, measure);
}

int disk_watch(struct supervisor *supervisor)
{
    if ((ceiling = supervisor->limits->disk_bytes) == 0)
        return 0;
    measured =
        mmap(NULL, sizeof *measured, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (measured == MAP_FAILED)
        return fail_errno(ERR_LIMIT_UNENFORCEABLE, "cannot watch --disk");
    start_meter(supervisor);
    if (supervisor->disk_meter.pid > 0)
        child_wait(supervisor->disk_meter.pid);
    supervisor->disk_meter.pid = 0;
    if (*measured == UNMEASURED)
        return fail(ERR_LIMIT_UNENFORCEABLE, "cannot measure the space's files for --disk");
    if (*measured > ceiling)
        ceiling = *measured + CLEARING_ROOM;
    supervisor_after(supervisor, PAUSE_MS, measure);
    return 0;
}
