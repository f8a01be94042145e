/*
 * G13. The pack is the agent's, to the last byte. It has no ref names, so it can move no ref, and
 * no way to say "shallow", so a missing parent is an error. Git's own checks refuse malformed
 * objects and names such as ".git"; we refuse what is too large. Only what the result reaches
 * leaves the quarantine.
 */
#include "runtime/client/code/quarantine.h"

#include "policy/units.h"
#include "runtime/client/code/objects.h"

#define PACK "objects/pack/pack-incoming.pack"

int quarantine_make(const struct checkout *checkout, struct work *work)
{
    work->objects_path = scratch_path(checkout, "quarantine");
    work->objects.git_dir = work->objects_path;
    work->project = checkout->repo;
    work->project.objects = work->objects_path;
    if (!text_equal(checkout->refs_dir, checkout->git_dir) &&
        objects_borrow(checkout, checkout->refs_dir, checkout->git_dir) < 0)
        return -1;
    return objects_borrow(checkout, work->objects_path, checkout->refs_dir);
}

int quarantine_open_pack(const struct checkout *checkout)
{
    return scratch_file(checkout, "quarantine/" PACK);
}

static int fail_too_large(const char *what, uint64_t limit)
{
    char size[SIZE_TEXT];
    error_set(ERR_RESULT_TOO_LARGE, "%s more than %s", what, format_size(limit, size));
    return fail_hint(
        "Raise --max-size. Files that the agent committed and then deleted count too.");
}

static int index_pack(const struct checkout *checkout, const struct work *work)
{
    /* Git would stream a huge file for minutes. Made to load it, it meets the limit at once. */
    struct program check = {
        .argv = ARGS("-c", "core.bigFileThreshold=1024g", "index-pack", "--threads=1", "--strict",
                     PACK),
        .timeout_ms = checkout->caps.timeout_ms,
        .memory_limit = checkout->caps.memory,
        .progress = "checking the work",
    };
    scoped_process git = {0};
    if (git_run(&work->objects, check, &git) == 0)
        return 0;
    if (git_ran_out_of_memory(&git))
        return fail_too_large("the work inflates to", checkout->caps.size);
    if (git.err.text && strstr(git.err.text, "did not receive expected object"))
        return fail(ERR_RESULT_REF_MISSING, "the space sent only part of its result");
    error_add_context("git refuses what the space sent");
    return fail_at_step(ERR_CODE_OUT_FAILED, "quarantine");
}

static int check_commit(const struct work *work, const char *result)
{
    scoped_free char *type = git_text(&work->objects, ARGS("cat-file", "-t", result));
    if (!type)
        return fail(ERR_RESULT_REF_MISSING, "the space did not send the result that it named");
    if (!text_equal(type, "commit"))
        return fail(ERR_RESULT_NOT_A_COMMIT, "the space's result is a %s", type);
    return 0;
}

/* The walk fails if anything that the result needs is in neither the pack nor the repository. */
static int list_new_objects(const struct checkout *checkout, const struct work *work,
                            const char *result, struct process *objects)
{
    const char *start = work->refs.id[REF_START];
    scoped_free char *start_tree = text_format("%s^{tree}", start);
    struct program list = {
        .argv = ARGS("rev-list", "--objects", "--no-object-names", result, "--not", start,
                     start_tree, "--"),
        .output_limit = checkout->caps.changes * (strlen(start) + 1),
        .memory_limit = checkout->caps.memory,
    };
    if (git_run(&work->objects, list, objects) == 0)
        return 0;
    return error_is(ERR_COMMAND_OUTPUT_TOO_LARGE) ? fail_too_many(checkout, "new objects") : -1;
}

static int check_sizes(const struct checkout *checkout, const struct work *work,
                       const struct process *objects)
{
    scoped_process git = {0};
    struct program sizes = {
        .argv = ARGS("cat-file", "--buffer", "--batch-check=%(objectsize) %(objecttype)"),
        .input = objects->out.text,
        .input_length = objects->out.length,
        .output_limit = checkout->caps.listing,
    };
    if (git_run(&work->objects, sizes, &git) < 0)
        return -1;
    uint64_t total = 0;
    for (char *rest = git.out.text, *line; (line = strsep(&rest, "\n"));) {
        uint64_t size = strtoull(line, &line, 10);
        total += size;
        if (total > checkout->caps.size)
            return fail_too_large("the work inflates to", checkout->caps.size);
        if (size > checkout->caps.non_blob && !text_equal(line, " blob"))
            return fail_too_large("one commit or folder listing takes", checkout->caps.non_blob);
    }
    return 0;
}

int quarantine_inspect(const struct checkout *checkout, const struct work *work, const char *result)
{
    scoped_process objects = {0};
    if (index_pack(checkout, work) < 0 || check_commit(work, result) < 0 ||
        list_new_objects(checkout, work, result, &objects) < 0)
        return -1;
    return check_sizes(checkout, work, &objects);
}
