/* Entries end with a NUL. One that starts with "/" is a word, and the paths after it are its own.
 */
#include "runtime/client/code/sync_report.h"

#include "runtime/client/code/apply.h"

static const char *const reasons[][2] = {
    {"same-lines", "both sides changed the same lines"},
    {"both-made", "both sides made it"},
    {"not-text", "both sides changed it, and it is not text"},
    {"deleted-inside", "the agent deleted it, and you changed it"},
    {"deleted-outside", "the agent changed it, and you deleted it"},
    {"in-the-way", "it is in the way of a file or folder of yours"},
};
static const char *const endings[] = {"kept", "followed", "merged", "replayed"};
static const char *const operations[] = {"rebase", "merge", "cherry-pick", "revert", "bisect"};

static const char *among(const char *word, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (text_equal(word, words[i]))
            return words[i];
    return NULL;
}

static void note_conflict(struct sync *sync, const char *word, const char *path)
{
    for (size_t i = 0; i < COUNT(reasons); i++)
        if (text_equal(word, reasons[i][0]))
            json_object_set_new_nocheck(sync->conflicts, path, json_string(reasons[i][1]));
}

static int explain_refusal(const struct sync *sync, const char *word, const struct paths *busy)
{
    const char *operation = among(word, operations, COUNT(operations));
    scoped_paths conflicts = sync_conflicts(sync);
    scoped_free char *phrase = paths_phrase(busy);
    if (text_equal(word, "conflicts")) {
        fail_conflicts(&conflicts, ERR_CHANGES_DO_NOT_APPLY,
                       "your changes conflict with the agent's in");
        return fail_hint("The space is untouched. %s",
                         sync->asked.merges
                             ? "Move aside, in the space, what is in the way."
                             : "Add --merge for conflict markers that the agent can resolve.");
    }
    if (operation) {
        error_set(ERR_SYNC_BLOCKED, "the agent is in the middle of a `git %s`", operation);
        return fail_hint("The space is untouched. Let it finish, or end it there.");
    }
    if (text_equal(word, "writing"))
        error_set(ERR_SYNC_BLOCKED, "a program in the space is writing %s", phrase);
    else if (text_equal(word, "unmerged"))
        error_set(ERR_SYNC_BLOCKED, "git's index in the space has unresolved conflicts");
    else if (text_equal(word, "locked"))
        error_set(ERR_SYNC_BLOCKED, "a git in the space holds .git/index.lock, or has left it");
    else
        error_set(ERR_SYNC_BLOCKED, "the repository in the space is damaged");
    return fail_hint("The space is untouched. Try again once that is over.");
}

int sync_read_report(struct sync *sync, const struct process *inside)
{
    scoped_paths busy = {0};
    scoped_paths saved = {0};
    const char *word = "";
    for_each_path (entry, &LISTING(inside)) {
        if (*entry == '/')
            word = entry + 1;
        else if (*entry && text_equal(word, "busy"))
            paths_add(&busy, entry);
        else if (*entry && text_equal(word, "saved"))
            paths_add(&saved, entry);
        else if (*entry)
            note_conflict(sync, word, entry);
    }
    const char *ending = among(word, endings, COUNT(endings));
    if (!ending)
        return explain_refusal(sync, word, &busy);
    sync->head = ending;
    checkout_warn_of(&sync->checkout, &saved,
                     "the agent wrote to a file just as it was replaced, and its version is in");
    return 0;
}
