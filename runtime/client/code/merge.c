/*
 * Ours is the bytes on disk, and the other two sides are brought into that form by the user's
 * smudge filters and line-ending rules. What a clean filter would strip is thus an edit like any
 * other, and survives. `git merge-file` reads no attributes, so it runs no driver (G13).
 */
#include "runtime/client/code/merge.h"

#include "runtime/base/io.h"
#include "runtime/client/code/convert.h"

#define CANNOT_MERGE 255 /* from git merge-file: a side is binary */

struct merge {
    const struct checkout *checkout;
    const struct work *work;
    struct writes *writes;
    const char *label; /* of theirs, in conflict markers */
};

/* Copies the user's file aside. All that follows is about the copy, which no editor changes. */
static int take_ours(const struct merge *merge, struct write *write)
{
    const struct checkout *checkout = merge->checkout;
    struct file found = disk_look(checkout, merge->work->top, write->path);
    write->old = found;
    if (!found.mode)
        return 0;
    if (!*found.id)
        return write_leave(write, "yours is no file that can be read");
    if (found.size > checkout->caps.apply)
        return write_leave(write, "yours is larger than --max-apply");
    if (disk_copy(merge->work->top, write->path, merge->writes->folder, STORED(write, "old"),
                  0600) < 0) {
        scoped_free char *shown = path_shown(write->path);
        return fail_errno(ERR_PATCH_NOT_POSSIBLE, "cannot keep a copy of %s in %s", shown,
                          checkout->state_path);
    }
    write->old = disk_look(checkout, merge->writes->folder, STORED(write, "old"));
    write->old.mode = (write->old.mode & S_IFMT) | (found.mode & ~S_IFMT);
    return 0;
}

/* Writes <number>.merged. Gives the number of conflicts, or CANNOT_MERGE. */
static int merge_lines(const struct merge *merge, const struct write *write, const char *ours,
                       bool has_base)
{
    scoped_fd merged = openat(merge->writes->folder, STORED(write, "merged"),
                              O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    if (merged < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write in %s",
                          merge->checkout->state_path);
    scoped_free char *folder = scratch_path(merge->checkout, "writes");
    scoped_process git = {0};
    struct program call = {
        .argv = ARGS("merge-file", "--stdout", "--quiet", "-L", "yours", "-L", "base", "-L",
                     merge->label, STORED(write, ours),
                     has_base ? STORED(write, "base") : "/dev/null", STORED(write, "new")),
        .spool_fd = merged,
        .output_limit = UINT64_MAX,
        .timeout_ms = merge->checkout->caps.timeout_ms,
    };
    if (git_run(&(struct repo){.work_tree = folder, .git_dir = merge->work->objects.git_dir}, call,
                &git) == 0)
        return 0;
    return error_is(ERR_GIT_COMMAND_FAILED) && git.status > 0 &&
                   (git.status < 128 || git.status == CANNOT_MERGE)
               ? git.status
               : -1;
}

/* Git may see no edit where only line endings differ. 1 if <number>.plain is ours as it sees it. */
static int normalise_ours(const struct merge *merge, const struct write *write, struct file *normal)
{
    int folder = merge->writes->folder;
    if (merge->writes->is_undo || !S_ISREG(write->old.mode))
        return 0;
    int made = convert_round_trip(merge->checkout, merge->work, write->path, folder,
                                  STORED(write, "old"), STORED(write, "plain"));
    if (made > 0)
        *normal = disk_look(merge->checkout, folder, STORED(write, "plain"));
    return made > 0 ? !same_content(normal, &write->old) : made;
}

static int merge_both_changed(const struct merge *merge, struct write *write,
                              const struct file *base)
{
    bool by_lines = S_ISREG(write->old.mode) && S_ISREG(write->new.mode);
    int conflicts = by_lines ? merge_lines(merge, write, "old", S_ISREG(base->mode)) : CANNOT_MERGE;
    struct file normal;
    int differs = conflicts > 0 ? normalise_ours(merge, write, &normal) : 0;
    if (differs > 0 && same_content(&normal, base))
        return 0;
    if (differs > 0 && by_lines)
        conflicts = merge_lines(merge, write, "plain", S_ISREG(base->mode));
    if (conflicts < 0 || differs < 0)
        return -1;

    if (!write->new.mode) {
        write->action = ACTION_NONE;
        write->conflict = "you changed it, and it is to be deleted";
    } else if (conflicts == CANNOT_MERGE) {
        write_leave(write, "both sides changed it, and it is not text");
    } else {
        int folder = merge->writes->folder;
        if (renameat(folder, STORED(write, "merged"), folder, STORED(write, "new")) < 0)
            return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write in %s",
                              merge->checkout->state_path);
        write->new = disk_look(merge->checkout, folder, STORED(write, "new"));
        if (conflicts > 0)
            write->conflict =
                base->mode ? "both sides changed the same lines" : "both sides made it";
    }
    return 0;
}

/* The user's permissions stay. Whoever may read a file that turns executable may run it. */
static mode_t merged_mode(mode_t base, mode_t ours, mode_t theirs)
{
    mode_t kept = ours & (S_IFMT | ACCESSPERMS);
    if (is_executable(base) == is_executable(theirs))
        return kept;
    return is_executable(theirs) ? kept | (kept & 0444) >> 2 : kept & ~0111U;
}

/* Theirs is in <number>.new, and the base in <number>.base unless ours is the same. */
static int merge_one(const struct merge *merge, struct write *write, const struct file *base,
                     const struct file *theirs)
{
    const struct file *ours = &write->old;
    if (write->action == ACTION_LEAVE)
        return 0;
    write->action = ACTION_WRITE;
    write->new = *theirs;
    write->exact_mode = merge->writes->is_undo;
    if (!ours->mode && base->mode && theirs->mode)
        write->conflict = "you deleted it, and it is to be changed";
    else if (ours->mode && !same_content(ours, base) && !same_content(ours, theirs) &&
             merge_both_changed(merge, write, base) < 0)
        return -1;
    if (S_ISREG(ours->mode) && S_ISREG(write->new.mode)) {
        write->new.mode = merged_mode(base->mode, ours->mode, theirs->mode);
        write->exact_mode = true;
    }
    if (write->action == ACTION_WRITE && same_content(ours, &write->new) &&
        is_executable(ours->mode) == is_executable(write->new.mode))
        write->action = ACTION_NONE;
    unlinkat(merge->writes->folder, STORED(write, "base"), 0);
    return 0;
}

/* Such a file is absent because git keeps it so. Deleting it would do nothing, in silence. */
static int leave_sparse(const struct merge *merge)
{
    if (!git_setting(&merge->checkout->repo, "core.sparseCheckout", false))
        return 0;
    scoped_process git = {0};
    struct program list = {.argv = ARGS("ls-files", "-z", "-t"), .output_limit = MEBIBYTES(1024)};
    if (git_run(&merge->checkout->repo, list, &git) < 0)
        return -1;
    for_each_path (entry, &LISTING(&git)) {
        struct write *write = *entry == 'S' ? writes_find(merge->writes, entry + 2) : NULL;
        if (write && !write->old.mode)
            write_leave(write, "it lies outside your sparse checkout");
    }
    return 0;
}

static bool is_unchanged(const struct write *write, const struct side *base)
{
    return text_equal(write->old.id, base->id) && S_ISLNK(write->old.mode) == S_ISLNK(base->mode);
}

static struct file converted(const struct merge *merge, const struct write *write,
                             const char *stored, const struct side *side)
{
    struct file file = disk_look(merge->checkout, merge->writes->folder, STORED(write, stored));
    if (S_ISREG(file.mode) && S_ISREG(side->mode))
        file.mode = side->mode;
    return file;
}

int merge_changes(const struct checkout *checkout, const struct work *work,
                  const struct changes *changes, struct writes *writes)
{
    struct merge merge = {checkout, work, writes, .label = "space"};
    scoped_free struct side *bases = allocate(changes->count, sizeof *bases);
    scoped_free struct side *results = allocate(changes->count, sizeof *results);
    if (writes_begin(checkout, changes->count, writes) < 0)
        return -1;
    for_each_change (change, changes) {
        struct write *write = writes_add(writes, change->path);
        if ((is_blob(&change->old) || is_blob(&change->new)) && take_ours(&merge, write) < 0)
            return -1;
        results[write->number] = change->new;
        if (write->old.mode && !is_unchanged(write, &change->old))
            bases[write->number] = change->old;
    }
    if (leave_sparse(&merge) < 0 || convert_out(checkout, work, writes, bases, "base") < 0 ||
        convert_out(checkout, work, writes, results, "new") < 0)
        return -1;
    for_each_write (write, writes) {
        const struct change *change = &changes->items[write->number];
        struct file theirs = converted(&merge, write, "new", &change->new);
        struct file base = {.mode = is_blob(&change->old) ? change->old.mode : 0};
        if (is_blob(&bases[write->number]))
            base = converted(&merge, write, "base", &change->old);
        else if (base.mode)
            object_id_copy(base.id, change->old.id);
        if (merge_one(&merge, write, &base, &theirs) < 0)
            return -1;
    }
    return 0;
}

static int fetch_stored(const struct merge *merge, const struct writes *applied,
                        const struct write *earlier, bool old, const char *name)
{
    const struct file *wanted = old ? &earlier->old : &earlier->new;
    if (!wanted->mode)
        return 0;
    int folder = merge->writes->folder;
    if (disk_copy(applied->folder, STORED(earlier, old ? "old" : "new"), folder, name, 0600) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot copy a file in %s",
                          merge->checkout->state_path);
    struct file found = disk_look(merge->checkout, folder, name);
    return same_content(&found, wanted)
               ? 0
               : fail(ERR_NOTHING_TO_UNDO, "the copies kept of the last apply are damaged");
}

int merge_undo(const struct checkout *checkout, const struct work *work,
               const struct writes *applied, struct writes *writes)
{
    struct merge merge = {checkout, work, writes, .label = "before the apply"};
    writes->is_undo = true;
    if (writes_begin(checkout, applied->count, writes) < 0)
        return -1;
    for_each_write (earlier, applied) {
        struct write *write = writes_add(writes, earlier->path);
        write->folder_mode = earlier->folder_mode;
        if (take_ours(&merge, write) < 0 ||
            fetch_stored(&merge, applied, earlier, false, STORED(write, "base")) < 0 ||
            fetch_stored(&merge, applied, earlier, true, STORED(write, "new")) < 0 ||
            merge_one(&merge, write, &earlier->new, &earlier->old) < 0)
            return -1;
    }
    return 0;
}
