#include "runtime/client/code/consent.h"

#include "runtime/base/io.h"
#include "runtime/client/code/objects.h"

#define REVIEW "review.json"

static json_t *review_read(const struct checkout *checkout)
{
    scoped_free char *text = read_file_at(checkout->state, REVIEW, MEBIBYTES(1), NULL);
    return (text ? json_loads(text, 0, NULL) : NULL) ?: json_object();
}

static void review_set(const struct checkout *checkout, const char *key, json_t *value)
{
    json_auto_t *review = review_read(checkout);
    json_object_set_new(review, key, value);
    scoped_free char *text = json_dumps(review, 0);
    replace_file_at(checkout->state, REVIEW, text, strlen(text), false);
}

/* "" for a detached HEAD. */
static json_t *current_branch(const struct checkout *checkout)
{
    scoped_free char *ref = git_current_branch(&checkout->repo);
    return path_to_json(ref);
}

void consent_note_shown(const struct checkout *checkout, const char *result)
{
    review_set(checkout, "shown", json_string(result));
}

void consent_note_applied(const struct checkout *checkout, bool whole)
{
    review_set(checkout, "branch", current_branch(checkout));
    if (whole)
        review_set(checkout, "shown", json_null());
}

static bool is_same_work(const struct checkout *checkout, const char *seen, const char *result,
                         bool as_branch)
{
    return text_after(result, seen) || (!as_branch && objects_same_files(checkout, seen, result));
}

static int check_work(const struct checkout *checkout, const char *result, const json_t *review,
                      struct consent consent)
{
    const char *shown = json_string_value(json_object_get(review, "shown"));
    const char *seen = consent.expect ?: consent.agrees ? shown : NULL;
    if (!seen || is_same_work(checkout, seen, result, consent.as_branch) ||
        (!consent.expect && consent.agrees("the work has changed since `diff` showed it")))
        return 0;
    error_set(ERR_WORK_MOVED_ON, "the work in space %s is no longer the one that `diff` showed",
              checkout->space->id);
    return fail_hint("Your files are untouched. Review it again: %s diff %s", checkout->command,
                     space_word(checkout->space));
}

static char *branch_phrase(const json_t *stored)
{
    scoped_free char *ref = path_from_json(stored);
    scoped_free char *name = path_shown(text_after(ref, "refs/heads/") ?: ref);
    return *ref ? text_format("the branch %s", name) : text_copy("a detached HEAD");
}

static int check_branch(struct checkout *checkout, const json_t *review, struct consent consent)
{
    const json_t *sent = json_object_get(checkout->arrival, "branch");
    json_auto_t *current = current_branch(checkout);
    if (!sent || json_equal(sent, current))
        return 0;
    scoped_free char *then = branch_phrase(sent);
    scoped_free char *now = branch_phrase(current);
    scoped_free char *statement =
        text_format("you are on %s, and the project went in from %s", now, then);
    if (!consent.agrees || json_equal(current, json_object_get(review, "branch"))) {
        checkout_warn(checkout, "%s", statement);
        return 0;
    }
    if (consent.agrees(statement))
        return 0;
    error_set(ERR_APPLY_DECLINED, "nothing was applied");
    return fail_hint("Go back to %s, or take the work as a branch: %s apply --branch NAME %s", then,
                     checkout->command, space_word(checkout->space));
}

int consent_check(struct checkout *checkout, const struct work *work, struct consent consent)
{
    json_auto_t *review = review_read(checkout);

    if (check_work(checkout, work->refs.id[REF_RESULT], review, consent) < 0)
        return -1;
    return consent.as_branch ? 0 : check_branch(checkout, review, consent);
}
