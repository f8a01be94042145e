#include "runtime/client/code/changes.h"

int fail_too_many(const struct checkout *checkout, const char *what)
{
    error_set(ERR_RESULT_TOO_MANY_CHANGES, "the work has too many %s for the limit of %llu", what,
              (unsigned long long)checkout->caps.changes);
    return fail_hint("Raise --max-changes, or have the space's .gitignore name generated files.");
}

/* ":<old mode> <new mode> <old id> <new id> <status>" */
static bool parse_change(char *header, struct change *change)
{
    char *fields[4];
    for (size_t i = 0; i < COUNT(fields); i++)
        if (!(fields[i] = strsep(&header, " ")))
            return false;
    change->old = (struct side){.mode = (unsigned)strtoul(fields[0] + 1, NULL, 8), .id = fields[2]};
    change->new = (struct side){.mode = (unsigned)strtoul(fields[1], NULL, 8), .id = fields[3]};
    return object_id_valid(fields[2]) && object_id_valid(fields[3]);
}

static int by_path(const void *a, const void *b)
{
    return strcmp(((const struct change *)a)->path, ((const struct change *)b)->path);
}

static size_t count_listed(const struct process *git)
{
    size_t fields = 0;
    for (size_t i = 0; i < git->out.length; i++)
        fields += git->out.text[i] == '\0';
    return fields / 2;
}

static int take_listing(struct process *git, struct changes *changes)
{
    changes->count = count_listed(git);
    changes->listing = pointer_take(&git->out.text);
    changes->items = allocate(changes->count, sizeof *changes->items);
    char *header = changes->listing;
    for_each_change (change, changes) {
        char *path = header + strlen(header) + 1;
        change->path = path;
        if (!parse_change(header, change))
            return fail(ERR_GIT_COMMAND_FAILED, "git diff-tree gave a line of an unknown form");
        header = path + strlen(path) + 1;
    }
    qsort(changes->items, changes->count, sizeof *changes->items, by_path);
    return 0;
}

void side_entry(struct paths *entries, const char *path, const struct side *side)
{
    scoped_free char *entry = text_format("%o %s\t%s", side->mode, side->id, path);
    paths_add(entries, entry);
}

/* Ten small trees can hold a billion paths, and git gathers all before it prints one. */
static struct program listing_caps(const struct checkout *checkout)
{
    return (struct program){.output_limit = checkout->caps.listing,
                            .memory_limit = MEBIBYTES(128) + 4 * checkout->caps.listing};
}

int changes_list(const struct checkout *checkout, const struct repo *repo, const char *from,
                 const char *to, struct changes *changes)
{
    scoped_process git = {0};
    struct program list = listing_caps(checkout);
    list.argv =
        ARGS("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", from, to, "--");
    if (git_run(repo, list, &git) < 0) {
        if (git.status != GIT_DIED)
            return error_is(ERR_COMMAND_OUTPUT_TOO_LARGE) ? fail_too_many(checkout, "changed paths")
                                                          : -1;
        /* This walk visits each object once. If all are there, the memory limit was the cause. */
        struct program walk = {
            .argv = ARGS("rev-list", "--objects", "--no-walk", "--quiet", from, to, "--"),
            .memory_limit = checkout->caps.memory,
        };
        return git_do(repo, walk) < 0 ? -1 : fail_too_many(checkout, "changed paths");
    }
    return count_listed(&git) > checkout->caps.changes ? fail_too_many(checkout, "changed paths")
                                                       : take_listing(&git, changes);
}

static int list_commits(const struct repo *repo, const char *commits, struct program compare,
                        struct process *git)
{
    compare.argv =
        ARGS("diff-tree", "--stdin", "-r", "-z", "-m", "--root", "--no-renames", "--no-commit-id");
    compare.input = commits;
    compare.input_length = strlen(commits);
    return git_run(repo, compare, git);
}

int changes_committed(const struct checkout *checkout, const char *then, struct changes *changes)
{
    scoped_process commits = {0};
    scoped_process git = {0};
    struct program list = {.argv = ARGS("rev-list", "--ignore-missing", "HEAD", "--not",
                                        *then ? then : "--", *then ? "--" : NULL)};
    if (git_run(&checkout->repo, list, &commits) < 0 ||
        list_commits(&checkout->repo, commits.out.text,
                     (struct program){.output_limit = MEBIBYTES(1024)}, &git) < 0)
        return -1;
    return take_listing(&git, changes);
}

/* G11. A commit on the way can hold paths that the result has not. All their objects are there. */
int changes_in_commits(const struct checkout *checkout, const struct repo *repo,
                       const char *commits, struct changes *changes)
{
    static const char what[] = "paths in its commits";
    scoped_process git = {0};
    if (list_commits(repo, commits, listing_caps(checkout), &git) < 0)
        return git.status == GIT_DIED || error_is(ERR_COMMAND_OUTPUT_TOO_LARGE)
                   ? fail_too_many(checkout, what)
                   : -1;
    if (take_listing(&git, changes) < 0)
        return -1;
    uint64_t paths = 0;
    for_each_change (change, changes)
        paths += change == changes->items || !text_equal(change->path, change[-1].path);
    return paths > checkout->caps.changes ? fail_too_many(checkout, what) : 0;
}

int changes_measure(const struct checkout *checkout, const struct repo *repo,
                    struct changes *changes)
{
    scoped_free char *ids = allocate(2 * changes->count + 1, sizeof(object_id));
    char *end = ids;
    for_each_change (change, changes) {
        if (is_blob(&change->old))
            end = stpcpy(stpcpy(end, change->old.id), "\n");
        if (is_blob(&change->new))
            end = stpcpy(stpcpy(end, change->new.id), "\n");
    }
    scoped_process git = {0};
    struct program sizes = {
        .argv = ARGS("cat-file", "--buffer", "--batch-check=%(objectsize)"),
        .input = ids,
        .input_length = (size_t)(end - ids),
        .output_limit = checkout->caps.listing,
    };
    if (git_run(repo, sizes, &git) < 0)
        return -1;
    if (strstr(git.out.text, "missing"))
        return fail(ERR_PATCH_NOT_POSSIBLE, "the repository lacks a file that the work changes");
    char *at = git.out.text;
    for_each_change (change, changes) {
        if (is_blob(&change->old))
            changes->old_bytes += change->old.size = strtoull(at, &at, 10);
        if (is_blob(&change->new))
            changes->new_bytes += change->new.size = strtoull(at, &at, 10);
    }
    return 0;
}

void changes_free(struct changes *changes)
{
    free(changes->items);
    free(changes->listing);
    *changes = (struct changes){0};
}

struct change *changes_find(const struct changes *changes, const char *path)
{
    return bsearch(&(struct change){.path = path}, changes->items, changes->count,
                   sizeof *changes->items, by_path);
}

void changes_nested(const struct changes *changes, struct paths *nested)
{
    for_each_change (change, changes)
        if (change->new.mode == MODE_GITLINK)
            paths_add(nested, change->path);
}
