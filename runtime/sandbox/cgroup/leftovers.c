/* A cgroup outlives its maker, so a supervisor notes its groups first, for whoever comes after. */
#include <poll.h>

#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/sandbox/cgroup/cgroups.h"
#include "runtime/sandbox/cgroup/home.h"

#define NOTE "cgroups"
#define NOTE_LIMIT 65536
#define EMPTYING_DEADLINE_MS 10000

/* Not made durable: no cgroup survives a power cut either. */
int leftovers_note(int space_dir, const char *paths)
{
    return replace_file_at(space_dir, NOTE, paths, strlen(paths), false);
}

void leftovers_forget(int space_dir)
{
    unlinkat(space_dir, NOTE, 0);
}

/* v1 has no event for a group that has become empty. */
int cgroup_remove(const char *path)
{
    int64_t deadline = monotonic_ms() + EMPTYING_DEADLINE_MS;
    while (rmdir(path) < 0 && errno != ENOENT) {
        if (errno != EBUSY || monotonic_ms() > deadline)
            return fail_errno(ERR_CGROUP_NOT_REMOVED, "cannot remove the cgroup %s", path);
        poll(NULL, 0, 2);
    }
    return 0;
}

static bool could_be_ours(const char *path)
{
    return text_after(path, "/sys/fs/cgroup/") && !strstr(path, "/../") &&
           text_after(strrchr(path, '/'), "/spacerun-");
}

int cgroups_remove_leftovers(int space_dir)
{
    scoped_free char *note = read_file_at(space_dir, NOTE, NOTE_LIMIT, NULL);
    if (!note && errno == ENOENT)
        return 0;
    if (!note && errno != EFBIG)
        return fail_errno(ERR_CGROUP_NOT_REMOVED, "cannot read the note of the space's cgroups");
    for (char *rest = note, *path; (path = strsep(&rest, "\n"));)
        if (could_be_ours(path) && cgroup_remove(path) < 0)
            return -1;
    leftovers_forget(space_dir);
    return 0;
}
