#include "runtime/client/code/forward.h"

#include "runtime/base/io.h"

#define MADE "branches.json"
#define UNCOMMITTED "Uncommitted changes" /* as in code.sh */

/* A key must be UTF-8, and a branch's name need not be. */
static char *key_of(const char *name)
{
    return text_escape(name, strlen(name), "");
}

static json_t *read_made(const struct checkout *checkout)
{
    scoped_free char *text = read_file_at(checkout->state, MADE, MEBIBYTES(64), NULL);
    return (text ? json_loads(text, 0, NULL) : NULL) ?: json_object();
}

int forward_note(const struct checkout *checkout, const char *name, const char *tip)
{
    json_auto_t *made = read_made(checkout);
    scoped_free char *key = key_of(name);
    json_object_set_new(made, key, json_string(tip));
    scoped_free char *text = json_dumps(made, 0);
    return replace_file_at(checkout->state, MADE, text, strlen(text), false);
}

/* During a rebase or a bisection HEAD is detached, and git comes back to the branch afterwards. */
static bool is_on(int parent, const char *git_dir, const char *name)
{
    static const char *const places[][2] = {{"HEAD", "ref: refs/heads/"},
                                            {"rebase-merge/head-name", "refs/heads/"},
                                            {"rebase-apply/head-name", "refs/heads/"},
                                            {"BISECT_START", ""}};
    scoped_fd dir = open_dir_at(parent, git_dir);
    for (size_t i = 0; i < COUNT(places); i++) {
        scoped_free char *found = read_file_at(dir, places[i][0], MEBIBYTES(1), NULL);
        scoped_free char *line = text_format("%s%s\n", places[i][1], name);
        if (text_equal(found, line))
            return true;
    }
    return false;
}

static bool is_in_use(const struct checkout *checkout, const char *name)
{
    scoped_free char *ref = text_format("refs/heads/%s", name);
    scoped_free char *holder =
        git_text(&checkout->repo, ARGS("for-each-ref", "--format=%(worktreepath)", ref));
    scoped_free char *path = text_format("%s/worktrees", checkout->git_dir);
    scoped(dir_close) DIR *linked = list_dir_at(AT_FDCWD, path);
    for (struct dirent *entry; linked && (entry = readdir(linked));)
        if (is_on(dirfd(linked), entry->d_name, name))
            return true;
    return !holder || *holder || is_on(AT_FDCWD, checkout->git_dir, name);
}

int forward_check(const struct checkout *checkout, const char *name, const char *tip)
{
    json_auto_t *made = read_made(checkout);
    scoped_free char *key = key_of(name);
    const char *left = json_string_value(json_object_get(made, key));
    if (!left) {
        error_set(ERR_BRANCH_EXISTS, "the branch %s exists, and is not from space %s", name,
                  checkout->space->id);
        return fail_hint("Choose another name.");
    }
    if (!text_equal(left, tip)) {
        error_set(ERR_BRANCH_EXISTS, "the branch %s has moved since the last apply", name);
        return fail_hint("Choose another name, and `git merge` that branch into this one.");
    }
    if (checkout->plain || !is_in_use(checkout, name))
        return 0;
    error_set(ERR_BRANCH_EXISTS, "the branch %s is checked out", name);
    return fail_hint(
        "Switch to another branch first. Or choose another name, and `git merge` that.");
}

/* At most two of the commits that `tip` has and `other` lacks, a subject and a newline each. */
static char *only_in(const struct work *work, const char *tip, const char *other)
{
    scoped_process git = {0};
    struct program list = {.argv = ARGS("log", "-n2", "--no-show-signature", "--encoding=UTF-8",
                                        "--format=tformat:%s", tip, "--not", other, "--")};
    return git_run(&work->objects, list, &git) < 0 ? NULL : pointer_take(&git.out.text);
}

int forward_join(const struct work *work, const char *old, object_id tip)
{
    scoped_free char *left_behind = only_in(work, old, tip);
    if (!left_behind || !*left_behind)
        return left_behind ? 0 : -1;
    scoped_free char *news = only_in(work, tip, old);
    scoped_free char *files = text_format("%s^{tree}", tip);
    scoped_free char *old_files = text_format("%s^{tree}", old);
    object_id tree, old_tree;
    if (!news || !git_resolve(&work->objects, files, tree) ||
        !git_resolve(&work->objects, old_files, old_tree))
        return -1;
    bool has_commits = *news && !text_equal(news, UNCOMMITTED "\n");
    if (!has_commits && text_equal(tree, old_tree)) {
        object_id_copy(tip, old);
        return 0;
    }
    scoped_free char *parent = text_copy(tip);
    return git_id(&work->objects,
                  ARGS("commit-tree", "--no-gpg-sign", "-m",
                       has_commits ? "Merge the later work from the space" : UNCOMMITTED, tree,
                       "-p", old, has_commits ? "-p" : NULL, parent),
                  tip);
}
