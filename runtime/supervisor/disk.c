/*
 * --disk stops a space whose files outgrow it. On a disk of its own the kernel counts, and refuses
 * every write beyond a margin. Elsewhere a child counts again and again, and the agent can make a
 * count slow or blind. It cannot hide from the free room of the host's file system, which costs one
 * call to read, but which others change too. So that decides when to count, and it is held against
 * the space only where a count falls short.
 */
#include <fnmatch.h>
#include <signal.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <sys/vfs.h>

#include "runtime/base/child.h"
#include "runtime/base/clock.h"
#include "runtime/base/error.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/tree.h"
#include "runtime/host/store/own_disk.h"
#include "runtime/supervisor/disk_count.h"

#define PAUSE_MS 500
#define LEAST_PAUSE_MS 10
/* A large tree is counted less often, so that an idle watch takes at most a tenth of a core. */
#define PAUSE_FACTOR 10
#define FASTEST_WRITER (8 * (int64_t)MIB) /* bytes in a millisecond */
#define SLOW_COUNT_MS 1000
#define MOST_SPARED (1024 * (int64_t)MIB)
#define GITS_OWN_BYTES (4 * MIB)       /* its indexes, and its folders of objects */
#define SCRATCH ".spacerun-tmp-??????" /* as in code.sh */

/* The host's file system: bytes, and inodes in use. */
struct level {
    int64_t used, free, size, files;
};

static struct {
    struct disk_count *result; /* shared with the child */
    int64_t ceiling;
    int64_t began_at, due_at;
    struct level at_begin; /* of the latest count */
    /* As of the last count: */
    int64_t hidden, files;
    int64_t others, others_at_start; /* what the file system holds beside what was counted */
    bool hides;
} watch;

static struct level read_level(const struct supervisor *supervisor)
{
    struct statfs now = {0};
    fstatfs(supervisor->space->dir, &now);
    return (struct level){.used = (int64_t)(now.f_blocks - now.f_bfree) * now.f_bsize,
                          .free = (int64_t)now.f_bavail * now.f_bsize,
                          .size = (int64_t)now.f_blocks * now.f_bsize,
                          .files = (int64_t)(now.f_files - now.f_ffree)};
}

static bool is_over(struct supervisor *supervisor, uint64_t bytes)
{
    if (bytes <= supervisor->limits->disk_bytes && !supervisor->launch.maintenance)
        watch.ceiling = (int64_t)supervisor->limits->disk_bytes;
    return bytes > (uint64_t)watch.ceiling;
}

/* A maintenance start records no exit, so its caller learns the reason over the lifeline. */
static void stop_for_disk(struct supervisor *supervisor)
{
    if (supervisor->launch.maintenance)
        send_answer(supervisor->launch.starter, json_string("disk"));
    stop_begin(supervisor, 0, "disk");
}

static void start_count(struct supervisor *supervisor)
{
    const int keep[] = {supervisor->outer.namespace, supervisor->space->dir};
    watch.result->bytes = UINT64_MAX;
    watch.began_at = monotonic_ms();
    watch.at_begin = read_level(supervisor);
    if ((supervisor->disk_meter.pid = child_fork(0)) != 0)
        return;
    if (close_all_but(keep, COUNT(keep)) == 0)
        *watch.result = disk_count(supervisor);
    _exit(0);
}

/* While the space holds what cannot be measured, all growth that no count explains is its own. */
static void take_count(void)
{
    int64_t others = watch.at_begin.used - (int64_t)watch.result->bytes, now = monotonic_ms(),
            pause = (now - watch.began_at) * PAUSE_FACTOR,
            hidden = watch.hidden + others - watch.others;
    watch.hidden = watch.result->hides && hidden > 0 ? hidden : 0;
    watch.hides = watch.result->hides;
    watch.others = others;
    watch.files = watch.at_begin.files;
    watch.due_at = now + (pause > PAUSE_MS ? pause : PAUSE_MS);
}

static void on_counted(evutil_socket_t pidfd, short events, void *context)
{
    (void)pidfd, (void)events;
    struct supervisor *supervisor = context;
    sandbox_end(&supervisor->disk_meter);
    uint64_t bytes = watch.result->bytes;
    /* Honest programs pass descriptors too, but those arrive before the next count. */
    bool hid_before = watch.hides;
    if (bytes != UINT64_MAX) {
        take_count();
        bytes += hid_before ? (uint64_t)watch.hidden : 0;
    }
    if (is_over(supervisor, bytes))
        stop_for_disk(supervisor);
}

static void count(struct supervisor *supervisor)
{
    struct sandbox *meter = &supervisor->disk_meter;
    start_count(supervisor);
    meter->pidfd = (int)syscall(SYS_pidfd_open, meter->pid, 0);
    if (meter->pidfd < 0 ||
        event_base_once(supervisor->base, meter->pidfd, EV_READ, on_counted, supervisor, NULL) < 0)
        sandbox_end(meter);
}

/* The last resort, against what no count can see. */
static bool fills_the_host(struct level level)
{
    int64_t spared = level.size / 20 < MOST_SPARED ? level.size / 20 : MOST_SPARED;
    return level.free < spared && level.used - watch.others_at_start > watch.ceiling;
}

static void look_at_host(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct supervisor *supervisor = context;
    struct level level = read_level(supervisor);
    /* What the space would hold, had it written all that is new since the last count. */
    int64_t at_most = level.used - watch.others + watch.hidden, now = monotonic_ms();
    if (level.files > watch.files)
        at_most += (level.files - watch.files) * LEAST_FILE_BYTES;
    bool is_late = now > watch.began_at + SLOW_COUNT_MS && supervisor->disk_meter.pid;
    if ((is_late && at_most / 2 > watch.ceiling) || fills_the_host(level)) {
        stop_for_disk(supervisor);
        return;
    }
    if (!supervisor->disk_meter.pid && (at_most > watch.ceiling || now >= watch.due_at))
        count(supervisor);
    int64_t room = watch.ceiling - at_most,
            pause = (room < level.free ? room : level.free) / FASTEST_WRITER;
    pause = pause < LEAST_PAUSE_MS ? LEAST_PAUSE_MS : pause;
    supervisor_after(supervisor, pause < PAUSE_MS ? pause : PAUSE_MS, look_at_host);
}

static int cap(const struct supervisor *supervisor)
{
    return own_disk_cap(supervisor->own_disk, supervisor->limits->disk_bytes + DISK_MARGIN);
}

static void look_at_own_disk(evutil_socket_t fd, short events, void *context)
{
    (void)fd, (void)events;
    struct supervisor *supervisor = context;
    int64_t ceiling_before = watch.ceiling;
    /* Once a space that started over its limit is cleared out, the room that it freed goes. */
    if (is_over(supervisor, own_disk_used(supervisor->own_disk)) ||
        (watch.ceiling < ceiling_before && cap(supervisor) < 0))
        stop_for_disk(supervisor);
    else
        supervisor_after(supervisor, PAUSE_MS, look_at_own_disk);
}

static uint64_t count_first(struct supervisor *supervisor)
{
    watch.result =
        mmap(NULL, sizeof *watch.result, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    if (watch.result == MAP_FAILED)
        return UINT64_MAX;
    start_count(supervisor);
    if (supervisor->disk_meter.pid > 0)
        child_wait(supervisor->disk_meter.pid);
    supervisor->disk_meter.pid = 0;
    watch.result->hides = false;
    take_count();
    watch.others_at_start = watch.others;
    return watch.result->bytes;
}

/*
 * Git stores the changed files in full, holes included. It gets room for a copy of all that is
 * there, and half as much again, since a count can meet a copy twice as it gets its place. The
 * copies stay, and the agent can reuse their room, so there is a most: that of work past the limit,
 * its copy, and the second copy that git makes of a large file before it finds that it has one.
 */
static uint64_t ceiling_for_git(uint64_t bytes, uint64_t limit)
{
    limit = limit < INT64_MAX / 8 ? limit : INT64_MAX / 8;
    uint64_t wanted = bytes + (bytes > limit ? bytes : limit) / 2 * 3, most = 4 * limit + 60 * MIB;
    return (wanted < most ? wanted : most > bytes ? most : bytes) + GITS_OWN_BYTES;
}

int disk_watch(struct supervisor *supervisor)
{
    uint64_t limit = supervisor->limits->disk_bytes;
    if (limit == 0)
        return 0;
    bool own = supervisor->own_disk >= 0;
    uint64_t bytes = own ? own_disk_used(supervisor->own_disk) : count_first(supervisor);
    if (bytes == UINT64_MAX)
        return fail(ERR_LIMIT_UNENFORCEABLE, "cannot measure the space's files for --disk");
    /* A space that starts over its limit may go on, so that its user can clear it out. */
    watch.ceiling = (int64_t)(bytes > limit ? bytes + DISK_MARGIN : limit);
    if (supervisor->launch.maintenance)
        watch.ceiling = (int64_t)ceiling_for_git(bytes, limit);
    supervisor_after(supervisor, 0, own ? look_at_own_disk : look_at_host);
    return 0;
}

int disk_open(struct supervisor *supervisor)
{
    if (!supervisor->space->spec.own_disk)
        return 0;
    if ((supervisor->own_disk = space_open_files(supervisor->space)) < 0)
        return -1;
    return supervisor->launch.maintenance ? own_disk_uncap(supervisor->own_disk) : cap(supervisor);
}

/* A maintenance start runs none of the agent's code. */
void disk_plan(const struct supervisor *supervisor, struct plan *plan)
{
    uint64_t limit = supervisor->limits->disk_bytes;
    if (limit == 0 || supervisor->launch.maintenance)
        return;
    if (supervisor->own_disk >= 0)
        plan->disk_room = limit + DISK_MARGIN;
    else
        plan->no_preallocation = true;
}

static void remove_scratch(const struct supervisor *supervisor)
{
    scoped(dir_close) DIR *work =
        disk_reach(supervisor) < 0 ? NULL : list_dir_at(supervisor->space->dir, "work");
    for (const struct dirent *entry; work && (entry = readdir(work));)
        if (fnmatch(SCRATCH, entry->d_name, 0) == 0)
            tree_remove(dirfd(work), entry->d_name);
}

/* What a killed git has left would raise the ceiling of the next start. */
void disk_finish(const struct supervisor *supervisor)
{
    if (!supervisor->launch.maintenance || !watch.result)
        return;
    pid_t child = child_fork(0);
    if (child == 0) {
        remove_scratch(supervisor);
        _exit(0);
    }
    if (child > 0)
        child_wait(child);
}
