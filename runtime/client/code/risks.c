#include "runtime/client/code/risks.h"

#include <limits.h>
#include <sys/stat.h>

#include "policy/plan.h"
#include "policy/risk.h"
#include "runtime/client/code/obstacles.h"
#include "runtime/host/store/host_paths.h"

static bool is_readable_link(const struct change *change)
{
    return change->new.mode == MODE_LINK && change->new.size < PATH_MAX;
}

static int mark_links(const struct checkout *checkout, const struct work *work,
                      struct changes *changes)
{
    scoped_free char *ids = allocate(changes->count + 1, sizeof(object_id));
    char *end = ids;
    for_each_change (change, changes)
        if (is_readable_link(change))
            end = stpcpy(stpcpy(end, change->new.id), "\n");
    scoped_process git = {0};
    struct program targets = {
        .argv = ARGS("cat-file", "--buffer", "--batch="),
        .input = ids,
        .input_length = (size_t)(end - ids),
        .output_limit = checkout->caps.changes * (PATH_MAX + 2),
    };
    if (end == ids)
        return 0;
    if (git_run(&work->objects, targets, &git) < 0)
        return -1;
    size_t at = 0; /* each is a newline, the target and a newline */
    for_each_change (change, changes) {
        if (!is_readable_link(change) || at + change->new.size + 2 > git.out.length)
            continue;
        git.out.text[at + 1 + change->new.size] = '\0';
        if (link_leaves_tree(change->path, git.out.text + at + 1))
            change->risk = "link that leaves the project";
        at += change->new.size + 2;
    }
    return 0;
}

/* Our own -c comes last among the values, and matches nothing. */
static void mark_hooks(const struct checkout *checkout, struct changes *changes)
{
    scoped_free char *folders =
        git_text(&checkout->repo, ARGS("config", "--path", "--get-all", "core.hooksPath"));
    scoped_free char *top = text_format("%s/", checkout->top);
    for (char *rest = folders, *line; (line = strsep(&rest, "\n"));) {
        const char *folder = text_after(line, *line == '/' ? top : "./");
        folder = folder ? folder : line;
        size_t length = strlen(folder);
        length -= length > 0 && folder[length - 1] == '/';
        for_each_change (change, changes)
            if (change->new.mode && strncmp(change->path, folder, length) == 0 &&
                change->path[length] == '/')
                change->risk = "git hook";
    }
}

/* As in a repository of dotfiles, into which the profiles' folder or one of its files is a link. */
static void mark_profiles(const struct checkout *checkout, struct changes *changes)
{
    scoped_free char *folder = profiles_folder();
    scoped(dir_close) DIR *list = folder ? opendir(folder) : NULL;
    for (const struct dirent *entry; list && (entry = readdir(list));) {
        scoped_free char *path = text_format("%s/%s", folder, entry->d_name);
        scoped_free char *real = text_equal(entry->d_name, "..") ? NULL : realpath(path, NULL);
        if (!real || !lies_within(real, checkout->top))
            continue;
        for_each_change (change, changes) {
            scoped_free char *changed = text_format("%s/%s", checkout->top, change->path);
            if (lies_within(changed, real))
                change->risk = "spacerun profile: decides what later spaces may reach";
        }
    }
}

static int mark_listed_as_ignored(const struct checkout *checkout, const struct repo *repo,
                                  struct changes *changes)
{
    scoped_process git = {0};
    struct program list = {
        .argv = ARGS("ls-files", "-z", "--cached", "--ignored", "--exclude-standard"),
        .output_limit = checkout->caps.listing,
    };
    if (git_run(repo, list, &git) < 0)
        return -1;
    for_each_path (path, &LISTING(&git)) {
        struct change *change = changes_find(changes, path);
        if (change && change->old.mode == 0)
            change->risk = "ignored here: git status will not show it";
    }
    return 0;
}

/*
 * An index of the new paths is held against the user's ignore rules, and then against those that
 * the changes bring. Git reads a .gitignore from the index if it is marked skip-worktree and
 * absent.
 */
static int mark_ignored(const struct checkout *checkout, struct changes *changes)
{
    scoped_paths entries = {0};
    scoped_paths rules = {0};
    for_each_change (change, changes) {
        bool is_rule = is_blob(&change->new) && text_equal(basename(change->path), ".gitignore");
        if (is_rule)
            paths_add(&rules, change->path);
        if (is_rule || change->old.mode == 0)
            side_entry(&entries, change->path, &change->new);
    }
    scoped_free char *index = scratch_path(checkout, "new-paths");
    scoped_free char *empty = scratch_path(checkout, "empty");
    struct repo present = {checkout->top, checkout->repo.git_dir, index, checkout->refs_dir};
    struct repo future = {empty, checkout->git_dir, index, checkout->refs_dir};
    if (entries.count == 0)
        return 0;
    if (git_feed(&present, ARGS("update-index", "-z", "--index-info"), &entries) < 0 ||
        mark_listed_as_ignored(checkout, &present, changes) < 0)
        return -1;
    if (rules.count == 0)
        return 0;
    if (mkdir(empty, 0700) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot make %s", empty);
    if (git_feed(&future, ARGS("update-index", "-z", "--skip-worktree", "--stdin"), &rules) < 0)
        return -1;
    return mark_listed_as_ignored(checkout, &future, changes);
}

/* After the agent's `git stash` or `git clean`, an apply takes away the user's only copy. */
static int warn_of_undone(struct checkout *checkout, const struct work *work,
                          const struct changes *changes)
{
    const char *base = arrival_id(checkout, "base"), *start = work->refs.id[REF_START];
    scoped(changes_free) struct changes sent = {0};
    if (!*base || text_equal(base, start))
        return 0;
    if (changes_list(checkout, &work->objects, base, start, &sent) < 0)
        return error_is(ERR_RESULT_TOO_MANY_CHANGES) ? 0 : -1;
    scoped_paths undone = {0};
    for_each_change (mine, &sent) {
        const struct change *change = changes_find(changes, mine->path);
        if (change && is_blob(&mine->new) && text_equal(change->old.id, mine->new.id) &&
            (!change->new.mode || text_equal(change->new.id, mine->old.id)))
            paths_add(&undone, mine->path);
    }
    bool apart = !text_equal(checkout->refs_dir, checkout->git_dir);
    scoped_free char *text = text_format(
        "the work deletes or undoes what you had not committed (commit %.12s%s%s has your version)",
        start, apart ? " of " : "", apart ? checkout->refs_dir : "");
    checkout_warn_of(checkout, &undone, text);
    return 0;
}

int changes_mark_risks(struct checkout *checkout, const struct work *work, struct changes *changes)
{
    for_each_change (change, changes) {
        change->risk = change->new.mode ? path_risk(change->path) : NULL;
        if (!change->risk && change->new.mode == MODE_EXECUTABLE)
            change->risk = change->old.mode == MODE_EXECUTABLE ? "executable" : "new executable";
    }
    mark_hooks(checkout, changes);
    mark_profiles(checkout, changes);
    if (warn_of_undone(checkout, work, changes) < 0)
        return -1;
    if (changes_check_depth(checkout, changes) < 0)
        checkout_warn(checkout, "the changes lie too deep to check which of them are ignored here");
    else if (mark_ignored(checkout, changes) < 0)
        return -1;
    return mark_links(checkout, work, changes);
}
