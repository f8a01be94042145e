#include "runtime/client/code/snapshot.h"

#include <sys/stat.h>

#include "policy/risk.h"
#include "runtime/base/io.h"
#include "runtime/client/code/changes.h"
#include "runtime/client/code/largest.h"

#define RAW_NAMES_LENGTH 4096 /* their rules travel in one argument */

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
    if (to < 0 || fstat(from, &status) < 0 || copy_all(from, to) < 0 ||
        futimens(to, (struct timespec[]){status.st_atim, status.st_mtim}) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot copy the index of %s", repo->work_tree);
    return 0;
}

/* Without the option, git would download what a partial clone lacks. */
static int write_tree(const struct repo *repo, object_id tree)
{
    return git_id(repo, ARGS("write-tree", "--missing-ok"), tree);
}

/* A tree cannot hold a conflict, so each unmerged path gets stage 2, which is "ours", or nothing.
 */
static int write_staged(const struct repo *repo, struct snapshot *snapshot)
{
    if (write_tree(repo, snapshot->staged) == 0)
        return 0;
    scoped_process git = {0};
    if (git_run(repo, (struct program){.argv = ARGS("ls-files", "-z", "--unmerged")}, &git) < 0)
        return -1;
    scoped_paths entries = {0};
    const char *previous = NULL;
    for_each_path (entry, &LISTING(&git)) { /* "<mode> <id> <stage>\t<path>" */
        const char *tab = strchr(entry, '\t'), *id = strchr(entry, ' ');
        if (!tab || !id)
            continue;
        scoped_free char *removal = text_format("0%.*s%s", (int)(tab - 2 - id), id, tab);
        scoped_free char *ours = text_format("%.*s%s", (int)(tab - 2 - entry), entry, tab);
        if (!text_equal(previous, tab)) {
            paths_add(&snapshot->unmerged, tab + 1);
            paths_add(&entries, removal);
        }
        if (tab[-1] == '2')
            paths_add(&entries, ours);
        previous = tab;
    }
    if (git_feed(repo, ARGS("update-index", "-z", "--index-info"), &entries) < 0)
        return -1;
    return write_tree(repo, snapshot->staged);
}

void snapshot_note_untracked(const struct checkout *checkout, const struct repo *repo,
                             struct snapshot *snapshot, const char *path)
{
    /* SPACERUN_HOME may lie in the project, and holds other spaces' files. */
    if (!checkout_in_store(checkout, repo->work_tree, path))
        paths_add(path[strlen(path) - 1] == '/' ? &snapshot->nested : &snapshot->untracked, path);
}

static int find_untracked(const struct checkout *checkout, const struct repo *repo,
                          struct snapshot *snapshot)
{
    scoped_process git = {0};
    struct program list = {
        .argv = ARGS("ls-files", "-z", "--others", "--exclude-standard"),
        .timeout_ms = checkout->caps.timeout_ms,
        .output_limit = MEBIBYTES(1024),
    };
    if (git_run(repo, list, &git) < 0)
        return -1;
    for_each_path (path, &LISTING(&git))
        snapshot_note_untracked(checkout, repo, snapshot, path);
    return 0;
}

/*
 * Git holds a whole file in memory to look at its line endings, so a large one goes in as it is. 1
 * if this one did. A filter is the user's rule for what may leave the disk, and still runs.
 */
static int add_raw(const struct checkout *checkout, const struct repo *repo, int top,
                   const char *path)
{
    struct stat status;
    if (fstatat(top, path, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
        (uint64_t)status.st_size < LARGE_BYTES)
        return 0;
    int filtered = git_has_filter(repo, path);
    if (filtered != 0)
        return filtered < 0 ? -1 : 0;
    object_id blob;
    struct program store = {
        .argv = ARGS(TAKE_IN, "hash-object", "-w", "--no-filters", "--", path),
        .timeout_ms = checkout->caps.timeout_ms,
        .progress = "reading a large untracked file",
    };
    if (git_id_of(repo, store, blob) < 0)
        return -1;
    scoped_paths entry = {0};
    side_entry(
        &entry, path,
        &(struct side){.mode = status.st_mode & S_IXUSR ? MODE_EXECUTABLE : MODE_FILE, .id = blob});
    return git_feed(repo, ARGS("update-index", "-z", "--index-info"), &entry) < 0 ? -1 : 1;
}

char *snapshot_raw_rules(const struct snapshot *snapshot)
{
    char *rules = text_copy("");
    for_each_path (path, &snapshot->raw) {
        scoped_free char *pattern = allocate(strlen(path) + 1, 2);
        char *end = stpcpy(pattern, "/");
        for (const char *at = path; *at; *end++ = *at++)
            if (strchr("*?[\\", *at))
                *end++ = '\\';
        scoped_free char *quoted = path_quoted_line(pattern);
        scoped_free char *before = rules;
        rules = text_format("%s%.*s -text -ident !working-tree-encoding\n", before,
                            (int)strlen(quoted) - 1, quoted);
    }
    return rules;
}

int snapshot_take(const struct checkout *checkout, const struct repo *repo,
                  struct snapshot *snapshot)
{
    scoped_free char *index = scratch_path(checkout, "index");
    struct repo copy = *repo;
    copy.index = index;
    struct program tracked = {
        .argv = ARGS(TAKE_IN, "add", "--update"),
        .timeout_ms = checkout->caps.timeout_ms,
        .progress = "reading the project",
    };
    if (copy_index(repo, index) < 0 || write_staged(&copy, snapshot) < 0 ||
        git_do(&copy, tracked) < 0 || find_untracked(checkout, &copy, snapshot) < 0 ||
        snapshot_add(checkout, &copy, snapshot, &(struct paths){0}) < 0)
        return -1;
    return write_tree(&copy, snapshot->files);
}

static bool index_may_have(const struct checkout *checkout, const char *pathspec, const char *mode)
{
    scoped_free char *index = scratch_path(checkout, "index");
    struct repo copy = checkout->repo;
    copy.index = index;
    scoped_process git = {0};
    struct program list = {.argv = ARGS("ls-files", "-z", "--stage", "--", pathspec),
                           .output_limit = MEBIBYTES(1024)};
    if (git_run(&copy, list, &git) < 0)
        return true;
    for_each_path (entry, &LISTING(&git))
        if (text_after(entry, mode))
            return true;
    return false;
}

struct absent snapshot_find_absent(const struct checkout *checkout)
{
    return (struct absent){.lfs = !index_may_have(checkout, ":(attr:filter=lfs)", "100"),
                           .submodules = !index_may_have(checkout, NULL, "160000")};
}

int snapshot_add(const struct checkout *checkout, const struct repo *repo,
                 struct snapshot *snapshot, const struct paths *changed)
{
    scoped_fd top = open_dir_at(AT_FDCWD, repo->work_tree);
    scoped_paths rest = {0};
    for_each_path (path, changed)
        paths_add(&rest, path);
    for_each_path (path, &snapshot->untracked) {
        int raw = snapshot->keeps_raw && snapshot->raw.length < RAW_NAMES_LENGTH
                      ? add_raw(checkout, repo, top, path)
                      : 0;
        if (raw < 0)
            return -1;
        paths_add(raw ? &snapshot->raw : &rest, path);
    }
    struct program add = {
        .argv = ARGS(TAKE_IN, "update-index", "--add", "--remove", "--replace", "-z", "--stdin"),
        .input = rest.text,
        .input_length = rest.length,
        .timeout_ms = checkout->caps.timeout_ms,
        .progress = "reading the project",
    };
    return rest.count > 0 ? git_do(repo, add) : 0;
}

void snapshot_warn(struct checkout *checkout, const struct snapshot *snapshot)
{
    scoped_paths secrets = {0};
    scoped_fd top = open_dir_at(AT_FDCWD, checkout->top);
    struct largest largest = {0};
    for_each_path (path, &snapshot->untracked) {
        struct stat status;
        if (path_looks_secret(path))
            paths_add(&secrets, path);
        if (fstatat(top, path, &status, AT_SYMLINK_NOFOLLOW) == 0 &&
            (uint64_t)status.st_size >= LARGE_BYTES)
            largest_consider(&largest, path, (uint64_t)status.st_size);
    }
    scoped_free char *large = largest_phrase(&largest);
    if (*large)
        checkout_warn(checkout, "large files went in because no .gitignore names them: %s", large);
    if (!checkout->plain)
        checkout_warn_of(checkout, &snapshot->untracked, "untracked files went into the space");
    checkout_warn_of(checkout, &secrets,
                     "these went in because no .gitignore names them, and may be secret");
    checkout_warn_of(checkout, &snapshot->unmerged,
                     "unresolved conflicts went in as unstaged changes, with their markers");
    checkout_warn_of(checkout, &snapshot->nested, "nested repositories stayed behind");
}

void snapshot_free(struct snapshot *snapshot)
{
    paths_free(&snapshot->untracked);
    paths_free(&snapshot->unmerged);
    paths_free(&snapshot->raw);
    paths_free(&snapshot->nested);
}
