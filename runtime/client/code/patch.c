#include "runtime/client/code/patch.h"

int patch_build(const struct checkout *checkout, const struct work *work, const char *from,
                const char *to, bool exact)
{
    scoped_fd patch = scratch_file(checkout, "patch");
    struct program build = {
        .argv = ARGS("-c", exact ? "core.quotePath=true" : "core.quotePath=false", "diff-tree",
                     "-r", "-p", "--no-renames", "--no-ext-diff", "--no-textconv", "--no-color",
                     "--ignore-submodules=none", exact ? "--binary" : "--patch",
                     exact ? "--full-index" : "--abbrev", from, to, "--"),
        .spool_fd = patch,
        /* A line of one byte doubles, and each path stands in its header four times. */
        .output_limit = 2 * checkout->caps.apply + 4 * checkout->caps.listing,
        .timeout_ms = checkout->caps.timeout_ms,
        .progress = "building the patch",
    };
    if (patch < 0 || git_do(&work->objects, build) < 0)
        return fail_as(ERR_PATCH_NOT_POSSIBLE);
    if (lseek(patch, 0, SEEK_SET) < 0)
        return fail_errno(ERR_PATCH_NOT_POSSIBLE, "cannot read the patch");
    return fd_take(&patch);
}
