#include "runtime/client/code/branch.h"

#include "runtime/client/code/clean.h"
#include "runtime/client/code/forward.h"
#include "runtime/client/code/objects.h"

int branch_check(const struct checkout *checkout, struct branch *branch)
{
    const char *name = branch->name;
    /* Git would expand a name such as "@{-1}", so it must come back as it went in. */
    scoped_free char *echoed =
        *name == '-' ? NULL : git_text(&checkout->repo, ARGS("check-ref-format", "--branch", name));
    if (!text_equal(echoed, name))
        return fail(ERR_INVALID_BRANCH_NAME, "git does not allow \"%s\" as a branch's name", name);
    scoped_free char *ref = text_format("refs/heads/%s", name);
    scoped_free char *current = git_current_branch(&checkout->repo);
    /* Before its first commit, the current branch has no ref, and making one would move HEAD. */
    if (!git_resolve(&checkout->repo, ref, branch->old) && !text_equal(current, ref))
        return 0;
    return forward_check(checkout, name, branch->old);
}

/* A ref is a file's name, so "a" and "a/b" exclude each other. Leaves the recorded error alone. */
static bool is_taken(const struct repo *repo, const char *ref)
{
    struct error reason = *last_error();
    scoped_free char *beneath = git_text(repo, ARGS("for-each-ref", "--count=1", ref));
    scoped_free char *above = text_copy(ref);
    bool taken = beneath && *beneath;
    for (char *slash; !taken && (slash = strrchr(above + strlen("refs/heads/"), '/'));) {
        *slash = '\0';
        taken = git_resolve(repo, above, (object_id){0});
    }
    *last_error() = reason;
    return taken;
}

int branch_make(struct checkout *checkout, struct work *work, struct branch *branch, bool dry_run)
{
    const char *name = branch->name, *result = work->refs.id[REF_RESULT];
    struct cleaned cleaned;
    if (clean_commits(checkout, work, dry_run, &cleaned) < 0 ||
        (*branch->old && forward_join(work, branch->old, cleaned.tip) < 0))
        return -1;
    if (*branch->old)
        branch->outcome =
            text_equal(cleaned.tip, branch->old) ? BRANCH_UP_TO_DATE : BRANCH_FORWARDED;
    if (dry_run)
        return 0;
    bool rewritten = !text_equal(cleaned.tip, result);
    if (!text_equal(checkout->refs_dir, checkout->git_dir) &&
        objects_copy(checkout, &(struct repo){.git_dir = checkout->refs_dir}, result,
                     ARGS(arrival_id(checkout, "staged")), checkout->git_dir) < 0)
        return -1;
    if (rewritten && objects_copy(checkout, &work->objects, cleaned.tip,
                                  ARGS(work->refs.id[REF_START], work->refs.id[REF_OTHERS]),
                                  checkout->git_dir) < 0)
        return -1;
    scoped_free char *ref = text_format("refs/heads/%s", name);
    struct program create = {.argv = ARGS("update-ref", "--no-deref", "-m", "spacerun apply", ref,
                                          cleaned.tip, branch->old),
                             .outlives_us = true};
    if (git_do(&checkout->repo, create) < 0)
        return is_taken(&checkout->repo, ref) ? fail_as(ERR_BRANCH_EXISTS) : -1;
    if (forward_note(checkout, name, cleaned.tip) < 0)
        return -1;
    struct refs next = work->refs;
    object_id_copy(next.id[REF_BRANCHED], result);
    object_id_copy(next.id[REF_CLEANED], rewritten ? cleaned.tip : "");
    next.id[REF_BRANCHED_NOW][0] = '\0';
    if (!checkout->plain)
        return cleaned.lossy ? 0 : refs_write(checkout, &work->refs, &next);
    /* A plain folder's branch goes when the space does, so it saves no work. */
    scoped_free char *repository = text_shell_word(checkout->git_dir);
    scoped_free char *word = text_shell_word(name);
    checkout_warn(checkout,
                  "the project is no repository, so the branch lasts as long as the space. "
                  "To keep it: git clone --branch %s %s DIR",
                  word, repository);
    return 0;
}
