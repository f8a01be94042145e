/*
 * G13. The pack is the agent's, to the last byte. It has no ref names, so it can move no ref, and
 * no way to say "shallow", so a missing parent is an error. Git's own checks refuse malformed
 * objects and names such as ".git"; we refuse what is too large. Only what the result reaches
 * leaves the quarantine.
 */
#include "runtime/client/code/quarantine.h"

#include <fcntl.h>
#include <sha1.h>
#include <sha2.h>

#include "policy/units.h"
#include "runtime/client/code/objects.h"
#include "runtime/client/code/others.h"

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

/* `checks` is an option of index-pack. Gives git's status, or -1. */
static int run_index_pack(const struct checkout *checkout, const struct work *work,
                          const char *checks)
{
    /* Git would stream a huge file for minutes. Made to load it, it meets the limit at once. */
    struct program check = {
        .argv =
            ARGS("-c", "core.bigFileThreshold=1024g", "index-pack", "--threads=1", checks, PACK),
        .timeout_ms = checkout->caps.timeout_ms,
        .memory_limit = checkout->caps.memory,
        .progress = "checking the work",
    };
    scoped_process git = {0};
    return git_run(&work->objects, check, &git) == 0 ? 0 : git.status > 0 ? git.status : -1;
}

/* A pack ends with the hash of all that comes before. */
static bool arrived_whole(const struct checkout *checkout)
{
    bool sha256 = text_equal(checkout->format, "sha256");
    unsigned char end[SHA256_DIGEST_LENGTH];
    size_t size = sha256 ? SHA256_DIGEST_LENGTH : SHA1_DIGEST_LENGTH;
    scoped_free char *path = scratch_path(checkout, "quarantine/" PACK);
    scoped_fd file = open(path, O_RDONLY | O_CLOEXEC);
    off_t length = lseek(file, -(off_t)size, SEEK_END);
    if (length <= 0 || read(file, end, size) != (ssize_t)size)
        return false;
    object_id claimed, found;
    text_hex(end, size, claimed);
    return text_equal(claimed, (sha256 ? SHA256FileChunk : SHA1FileChunk)(path, found, 0, length));
}

/* Git dies in one way for every cause, so a refusal is told apart by which weaker check passes. */
static int index_pack(const struct checkout *checkout, const struct work *work)
{
    /* The stricter form wants each file that a tree lists. check_kinds() stands in for that. */
    int status = run_index_pack(checkout, work,
                                arrival_is(checkout, "partial") ? "--fsck-objects" : "--strict");
    if (status == 0)
        return 0;
    struct error refusal = *last_error();
    if (status == GIT_DIED && arrived_whole(checkout)) {
        if (run_index_pack(checkout, work, "--index-version=2") == GIT_DIED) {
            fail_too_large("the work inflates to", checkout->caps.size);
            error_add_remark("%s", refusal.message);
            return -1;
        }
        if (run_index_pack(checkout, work, "--fsck-objects") == 0)
            return fail(ERR_RESULT_REF_MISSING, "the space sent only part of its result");
    }
    *last_error() = refusal;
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
    scoped_free char *not_others = others_left_out(&work->refs);
    struct program list = {
        .argv = ARGS("rev-list", "--objects", "--no-object-names", not_others, result, "--not",
                     start, start_tree, "--"),
        .output_limit = checkout->caps.changes * (strlen(start) + 1),
        .memory_limit = checkout->caps.memory,
    };
    if (git_run(&work->objects, list, objects) == 0)
        return 0;
    return error_is(ERR_COMMAND_OUTPUT_TOO_LARGE) ? fail_too_many(checkout, "new objects") : -1;
}

/* The walk believes a tree that calls a commit or a tree a file, and would not look inside that. */
static int check_kinds(const struct checkout *checkout, const struct work *work, const char *result,
                       size_t non_blobs)
{
    const char *start = work->refs.id[REF_START];
    scoped_free char *not_start = text_format("^%s", start);
    scoped_free char *not_its_tree = text_format("^%s^{tree}", start);
    scoped_free char *not_others = others_left_out(&work->refs);
    scoped_free char *walked =
        objects_list(checkout, &work->objects, false,
                     ARGS("--filter=blob:none", result, not_start, not_its_tree, not_others, "--"));
    if (!walked || strlen(walked) == non_blobs * (strlen(start) + 1))
        return walked ? 0 : -1;
    error_set(ERR_GIT_COMMAND_FAILED, "the space sent a file that is no blob");
    return fail_at_step(ERR_CODE_OUT_FAILED, "quarantine");
}

static int check_sizes(const struct checkout *checkout, const struct work *work,
                       const struct process *objects, size_t *non_blobs)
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
        *non_blobs += *line && !text_equal(line, " blob");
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
    size_t non_blobs = 0;
    if (check_sizes(checkout, work, &objects, &non_blobs) < 0)
        return -1;
    return arrival_is(checkout, "partial") ? check_kinds(checkout, work, result, non_blobs) : 0;
}
