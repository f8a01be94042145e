#include "runtime/client/code/old_rules.h"

#include <strings.h>
#include <sys/stat.h>

#include "runtime/base/tree.h"
#include "runtime/client/code/filters.h"
#include "runtime/client/code/objects.h"

struct check {
    struct checkout *checkout;
    struct repo objects;
    struct paths unstaged;
    struct paths untracked; /* each behind "./", so that git takes none for a pattern */
    json_t *filters;        /* of now; see filters_of() */
    json_t *held;           /* a set */
    bool user_has_new_rules;
};

static void check_free(struct check *check)
{
    paths_free(&check->unstaged);
    paths_free(&check->untracked);
    json_decref(check->filters);
    json_decref(check->held);
}

static bool is_rules(const char *path)
{
    return strcasecmp(basename(path), ".gitignore") == 0 ||
           strcasecmp(basename(path), ".gitattributes") == 0;
}

static bool has_rules(const struct changes *changes)
{
    for_each_change (change, changes)
        if (is_rules(change->path))
            return true;
    return false;
}

/* A `!` also defeats a rule of the user's that no start has had. */
static int note_exceptions(const struct check *check, const char *from, const char *to)
{
    scoped_free char *found =
        git_text(&check->objects, ARGS("diff-tree", "-r", "--text", "--name-only", "-G^[^#]{0,3}!",
                                       from, to, "--", ":(glob,icase)**/.gitignore"));
    if (found && *found)
        json_object_set_new(check->checkout->arrival, "agentsExceptions", json_true());
    return found ? 0 : -1;
}

/* No start has the rules of a submodule. */
static void note_submodules(const struct check *check, const struct changes *changes)
{
    json_t *arrival = check->checkout->arrival, *submodule;
    size_t i;
    json_array_foreach (json_object_get(arrival, "submodules"), i, submodule) {
        scoped_free char *folder = path_from_json(json_object_get(submodule, "path"));
        for_each_change (change, changes)
            if (is_rules(change->path) && strncasecmp(change->path, folder, strlen(folder)) == 0 &&
                change->path[strlen(folder)] == '/')
                json_object_set_new(arrival, "submodulesClean", json_true());
    }
}

/* 1 if the agent has changed any rules. Those of a .gitignore that hides itself are in no start. */
static int look_at_work(const struct check *check, const char *from, const char *to)
{
    scoped(changes_free) struct changes changes = {0};
    if (changes_list(check->checkout, &check->objects, from, to, &changes) < 0)
        return -1;
    if (!has_rules(&changes))
        return 0;
    note_submodules(check, &changes);
    return check->user_has_new_rules && note_exceptions(check, from, to) < 0 ? -1 : 1;
}

static int look_at_all_work(const struct check *check, const struct work *work, const char *taken)
{
    const char *start = work->refs.id[REF_START];
    int any = text_equal(start, taken) ? 0 : look_at_work(check, start, taken);
    for (size_t i = 0; any >= 0 && i < work->applies.count; i++)
        any |= look_at_work(check, work->applies.steps[i].base, work->applies.steps[i].agreed);
    return any;
}

static int keep_rules(const struct check *check, const char *start, object_id rules)
{
    scoped_free char *index = scratch_path(check->checkout, "rules-index");
    struct repo repo = {.git_dir = check->objects.git_dir, .index = index};
    scoped_paths all = {0};
    scoped_paths entries = {0};
    object_id tree, blob;
    if (objects_list_files(check->checkout, &repo, arrival_is(check->checkout, "partial"), start,
                           &all) < 0)
        return -1;
    for_each_path (entry, &all)
        if (text_after(entry, "100") && is_rules(objects_entry_path(entry, blob)))
            paths_add(&entries, entry);
    if (git_feed(&repo, ARGS("update-index", "-z", "--index-info"), &entries) < 0 ||
        git_id(&repo, ARGS("write-tree"), tree) < 0)
        return -1;
    scoped_free char *before = text_copy(rules);
    scoped_free char *name = text_format("%s^{tree}", before);
    if (*before && git_resolve(&repo, name, blob) && text_equal(blob, tree))
        return 0;
    return git_id(&repo,
                  ARGS("commit-tree", "--no-gpg-sign", "-m", "Earlier rules", tree,
                       *before ? "-p" : NULL, before),
                  rules);
}

/* The rules lie in a folder of their own, and the user's global and private ones count as ever. */
static int check_against(struct check *check, const char *commit)
{
    const struct checkout *checkout = check->checkout;
    scoped_free char *folder = scratch_path(checkout, "rules");
    scoped_free char *index = scratch_path(checkout, "rules-index");
    struct repo ours = {folder, checkout->refs_dir, index, NULL};
    struct repo users = {folder, checkout->git_dir, index, checkout->refs_dir};
    unlink(index);
    if (tree_remove(checkout->state, "scratch/rules") < 0 || mkdir(folder, 0700) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot make %s", folder);
    if (git_do(&ours, (struct program){.argv = ARGS("-c", "core.sparseCheckout=false", "read-tree",
                                                    "--reset", "-u", commit)}) < 0)
        return -1;
    scoped_process git = {0};
    struct program ask = {.argv = ARGS("check-ignore", "--no-index", "-z", "--stdin"),
                          .input = check->untracked.text,
                          .input_length = check->untracked.length,
                          .output_limit = MEBIBYTES(1024)};
    if (check->untracked.count > 0 && git_run(&users, ask, &git) < 0 && git.status != 1)
        return -1;
    for_each_path (path, &LISTING(&git))
        json_object_set_new_nocheck(check->held, path + strlen("./"), json_true());
    json_auto_t *filters = filters_of(&users, false, &check->unstaged);
    for_each_path (path, &check->unstaged) {
        const char *then = filter_named(filters, path);
        /* What Git LFS stores goes in anyway. */
        if (then && !text_equal(then, "lfs") &&
            !text_equal(then, filter_named(check->filters, path)))
            json_object_set_new_nocheck(check->held, path, json_true());
    }
    return filters ? 0 : -1;
}

static void list_unstaged(struct check *check, const struct present *present,
                          const struct changes *news)
{
    for_each_change (change, news)
        if (is_blob(&change->new) && json_object_get(present->on_disk, change->path))
            paths_add(&check->unstaged, change->path);
    for_each_path (path, &present->untaken.untracked) {
        if (!changes_find(news, path))
            continue;
        paths_add_joined(&check->untracked, ".", path);
        if (arrival_is(check->checkout, "agentsExceptions"))
            json_object_set_new_nocheck(check->held, path, json_true());
    }
}

int old_rules_check(struct checkout *checkout, const struct work *work,
                    const struct present *present, const char *taken, const struct changes *news,
                    struct paths *held, object_id rules)
{
    scoped(check_free) struct check check = {checkout,
                                             {.git_dir = checkout->refs_dir},
                                             .held = json_object(),
                                             .user_has_new_rules = has_rules(news)};
    object_id_copy(rules, work->refs.id[REF_RULES]);
    int agents = look_at_all_work(&check, work, taken);
    if (agents < 0 || ((agents || check.user_has_new_rules) &&
                       keep_rules(&check, work->refs.id[REF_START], rules) < 0))
        return -1;
    list_unstaged(&check, present, news);
    if (!*rules || check.unstaged.count == 0)
        return 0;
    scoped_free char *commits = git_text(&check.objects, ARGS("rev-list", rules, "--"));
    /* As present.c saw them: with the user's index, a deleted .gitattributes would still count. */
    scoped_free char *no_index = scratch_path(checkout, "no-index");
    struct repo now = checkout->repo;
    now.index = no_index;
    if (!commits || !(check.filters = filters_of(&now, false, &check.unstaged)))
        return -1;
    for (char *rest = commits, *commit; (commit = strsep(&rest, "\n"));)
        if (check_against(&check, commit) < 0)
            return -1;
    for_each_path (path, &check.unstaged)
        if (json_object_get(check.held, path))
            paths_add(held, path);
    return 0;
}
