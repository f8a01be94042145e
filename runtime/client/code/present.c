#include "runtime/client/code/present.h"

#define MOST_FIELDS 10

struct reading {
    const struct checkout *checkout;
    struct present *present;
    struct paths entries, dirty; /* of the files that differ from the index */
};

static void reading_free(struct reading *reading)
{
    paths_free(&reading->entries);
    paths_free(&reading->dirty);
}

static struct side side_of(const char *mode, const char *id)
{
    return (struct side){.mode = (unsigned)strtoul(mode, NULL, 8), .id = id};
}

/*
 * "1 XY <kind> <3 modes> <2 ids> <path>", for HEAD, the index and the disk. An unmerged path is
 * "u XY <kind> <4 modes> <3 ids> <path>", and its stage 2 counts as staged.
 */
static void read_tracked(struct reading *reading, const char *line)
{
    struct present *present = reading->present;
    scoped_free char *copy = text_copy(line);
    char *path = copy, *fields[MOST_FIELDS];
    bool unmerged = *line == 'u';
    for (size_t i = 0; i < (unmerged ? 10U : 8U); i++)
        fields[i] = strsep(&path, " ");
    if (!path)
        return;
    struct side staged = side_of(fields[4], fields[unmerged ? 8 : 7]);
    unsigned on_disk = side_of(fields[unmerged ? 6 : 5], "").mode;
    if (unmerged)
        paths_add(&present->untaken.unmerged, path);
    if (unmerged || fields[1][0] != '.')
        edits_set(present->in_index, path, &staged);
    /* The space has a submodule's commit in its index alone. */
    if ((!unmerged && fields[1][1] == '.') || on_disk == MODE_GITLINK)
        return;
    edits_set(present->on_disk, path, &(struct side){0});
    if (on_disk && staged.mode)
        side_entry(&reading->entries, path, &staged);
    if (on_disk)
        paths_add(&reading->dirty, path);
}

static int read_status(struct reading *reading, const struct repo *repo)
{
    scoped_process git = {0};
    struct program status = {
        .argv =
            ARGS("status", "--porcelain=v2", "-z", "--branch", "--no-ahead-behind", "--no-renames",
                 "--untracked-files=all", "--ignored=no", "--ignore-submodules=dirty"),
        .timeout_ms = reading->checkout->caps.timeout_ms,
        .output_limit = MEBIBYTES(1024),
        .progress = "reading the project",
    };
    if (git_run(repo, status, &git) < 0)
        return -1;
    for_each_path (line, &LISTING(&git)) {
        const char *head = text_after(line, "# branch.oid ");
        if (object_id_valid(head))
            object_id_copy(reading->present->base, head);
        else if (*line == '?')
            snapshot_note_untracked(reading->checkout, repo, &reading->present->untaken, line + 2);
        else if (*line == '1' || *line == 'u')
            read_tracked(reading, line);
    }
    return 0;
}

/* Git reads a .gitattributes that a sparse checkout leaves out from the index. */
static int add_sparse_rules(struct reading *reading, const struct repo *repo)
{
    scoped_process git = {0};
    struct program list = {
        .argv = ARGS("ls-files", "-z", "--stage", "-t", "--", ":(glob)**/.gitattributes")};
    if (!git_setting(repo, "core.sparseCheckout", false))
        return 0;
    if (git_run(repo, list, &git) < 0)
        return -1;
    for_each_path (entry, &LISTING(&git))
        if (text_after(entry, "S "))
            paths_add(&reading->entries, entry + strlen("S "));
    return 0;
}

/* An index of these paths alone. Their old entries tell git what to do with modes and line ends. */
static int take_files(struct reading *reading, struct repo repo)
{
    struct present *present = reading->present;
    scoped_free char *index = scratch_path(reading->checkout, "changed-index");
    if (reading->dirty.count + present->untaken.untracked.count == 0)
        return 0;
    if (add_sparse_rules(reading, &repo) < 0)
        return -1;
    repo.index = index;
    scoped_process git = {0};
    struct program list = {.argv = ARGS("ls-files", "-z", "--stage"),
                           .output_limit = MEBIBYTES(1024)};
    if ((reading->entries.count > 0 &&
         git_feed(&repo, ARGS("update-index", "-z", "--index-info"), &reading->entries) < 0) ||
        snapshot_add(reading->checkout, &repo, &present->untaken, &reading->dirty) < 0 ||
        git_run(&repo, list, &git) < 0)
        return -1;
    for_each_path (entry, &LISTING(&git)) { /* "<mode> <id> 0\t<path>" */
        const char *tab = strchrnul(entry, '\t');
        json_object_set_new_nocheck(present->on_disk, tab + 1,
                                    json_stringn(entry, (size_t)(tab - 2 - entry)));
    }
    return 0;
}

static int read_plain_folder(const struct checkout *checkout, const struct repo *repo,
                             struct present *present)
{
    scoped(changes_free) struct changes changes = {0};
    object_id_copy(present->base, arrival_id(checkout, "start"));
    object_id_copy(present->staged, present->base);
    if (snapshot_take(checkout, repo, &present->untaken) < 0 ||
        changes_list(checkout, &(struct repo){.git_dir = checkout->refs_dir}, present->base,
                     present->untaken.files, &changes) < 0)
        return -1;
    for_each_change (change, &changes)
        edits_set(present->on_disk, change->path, &change->new);
    return 0;
}

int present_read(const struct checkout *checkout, struct present *present)
{
    *present = (struct present){
        .in_index = json_object(), .on_disk = json_object(), .untaken.keeps_raw = true};
    scoped(reading_free) struct reading reading = {checkout, .present = present};
    struct repo repo = checkout->repo;
    repo.objects = checkout->refs_dir;
    if (checkout->plain)
        return read_plain_folder(checkout, &repo, present);
    if (checkout->space->spec.project.clean) {
        if (!git_resolve(&repo, "HEAD", present->base))
            return fail(ERR_REPOSITORY_HAS_NO_COMMIT, "the current branch of %s has no commit",
                        checkout->top);
    } else if (read_status(&reading, &repo) < 0 || take_files(&reading, repo) < 0) {
        return -1;
    }
    return edits_commit(checkout, present->base, present->in_index, "Staged changes",
                        present->staged);
}

void present_free(struct present *present)
{
    json_decref(present->in_index);
    json_decref(present->on_disk);
    snapshot_free(&present->untaken);
}
