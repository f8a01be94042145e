#include "runtime/transfer/snapshot.h"

#include <sys/sendfile.h>
#include <sys/stat.h>

#include "runtime/base/io.h"

/* A file large enough to be streamed goes into a pack. Compressing it is most of the cost. */
#define TAKE_IN FLAT_MEMORY, "-c", "pack.compression=0", "-c", "core.safecrlf=false"

/* Git trusts an entry only if it is older than the index file, so the copy keeps that time. */
static int copy_index(const struct repo *repo, const char *copy)
{
    scoped_free char *name = git_text(repo, ARGS("rev-parse", "--git-path", "index"));
    if (!name)
        return -1;
    unlink(copy);
    scoped_fd top = open_dir_at(AT_FDCWD, repo->work_tree);
    scoped_fd from = openat(top, name, O_RDONLY | O_CLOEXEC);
    if (from < 0 && errno == ENOENT)
        return 0;
    scoped_fd to = from < 0 ? -1 : open(copy, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    struct stat status;
    ssize_t sent = to < 0 || fstat(from, &status) < 0 ? -1 : 1;
    while (sent > 0)
        sent = sendfile(to, from, NULL, MEBIBYTES(64));
    if (sent < 0 || futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) < 0)
        return fail_errno("store_write_failed", "cannot copy the index of %s", repo->work_tree);
    return 0;
}

static int write_staged(const struct repo *repo, object_id tree)
{
    if (git_id(repo, ARGS("write-tree"), tree) == 0)
        return 0;
    if (!strstr(last_error()->message, ": unmerged ("))
        return -1;
    error_set("repository_has_unmerged_changes", "%s has unresolved conflicts", repo->work_tree);
    return fail_hint("Resolve them, or pass --clean to send the last commit alone.");
}

static int find_untracked(const struct site *site, const struct repo *repo,
                          struct snapshot *snapshot)
{
    scoped_process git = {0};
    struct program list = {
        .argv = ARGS("ls-files", "-z", "--others", "--exclude-standard"),
        .timeout_ms = site->caps.timeout_ms,
        .output_limit = MEBIBYTES(1024),
    };
    if (git_run(repo, list, &git) < 0)
        return -1;
    /* SPACERUN_HOME may lie in the project, and holds other spaces' files. */
    for_each_path (path, &LISTING(&git)) {
        if (site_in_store(site, repo->work_tree, path))
            continue;
        paths_add(path[strlen(path) - 1] == '/' ? &snapshot->nested : &snapshot->untracked, path);
    }
    return 0;
}

int snapshot_take(const struct site *site, const struct repo *repo, struct snapshot *snapshot)
{
    scoped_free char *index = scratch_path(site, "index");
    struct repo copy = *repo;
    copy.index = index;
    struct program tracked = {
        .argv = ARGS(TAKE_IN, "add", "--update"),
        .timeout_ms = site->caps.timeout_ms,
        .progress = "reading the project",
    };
    if (copy_index(repo, index) < 0 || write_staged(&copy, snapshot->staged) < 0 ||
        git_do(&copy, tracked) < 0 || find_untracked(site, &copy, snapshot) < 0)
        return -1;

    struct program untracked = tracked;
    untracked.argv =
        ARGS(TAKE_IN, "update-index", "--add", "--remove", "--replace", "-z", "--stdin");
    untracked.input = snapshot->untracked.text;
    untracked.input_length = snapshot->untracked.length;
    if (snapshot->untracked.count > 0 && git_do(&copy, untracked) < 0)
        return -1;
    return git_id(&copy, ARGS("write-tree"), snapshot->files);
}

void snapshot_free(struct snapshot *snapshot)
{
    paths_free(&snapshot->untracked);
    paths_free(&snapshot->nested);
}
