/*
 * 1. The list of writes is stored.
 * 2. Each new file is written beside its place, under a temporary name. A full disk shows here.
 * 3. The files trade places, and the user's stay under the temporary names.
 * 4. The ref moves. From here on the apply counts.
 * 5. The temporary names go.
 *
 * To take it back, each file is known by its content, so nothing has to be recorded on the way, and
 * the same code serves after an error, a kill and a power cut. A file with any other content than
 * the two in the list is the user's, and is never deleted.
 */
#include "runtime/client/code/transaction.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/xattr.h>

#include "runtime/base/child.h"
#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/tree.h"
#include "runtime/client/code/trade.h"

#define FEW_FILES 256 /* above this, one syncfs() is quicker than an fsync() for each */
#define ATTRIBUTE_SIZE 65536

struct transaction {
    struct checkout *checkout;
    int top;
    struct writes *writes;
};

/* Where one write happens. */
struct spot {
    int beside, parent;
    char names[2][64];
    struct place temporary[2];
};

static void spot_close(struct spot *spot)
{
    fd_close(&spot->beside);
    fd_close(&spot->parent);
}

static int spot_open(const struct transaction *transaction, const struct write *write,
                     struct spot *spot)
{
    spot->parent = disk_open_folder(transaction->top, write->path, folder_length(write->path));
    spot->beside = disk_open_folder(transaction->top, write->path, write->beside);
    for (int i = 0; i < 2; i++) {
        text_put(spot->names[i], sizeof spot->names[i], ".spacerun-%s-%zu%s",
                 transaction->writes->token, write->number, i ? "~" : "");
        spot->temporary[i] = (struct place){spot->beside, spot->names[i]};
    }
    return spot->beside < 0 ? -1 : 0;
}

static struct place target_of(const struct spot *spot, const struct write *write)
{
    return (struct place){spot->parent, basename(write->path)};
}

/*
 * `beside` is the deepest folder above the path that exists, and that no file is to replace. A
 * folder that goes with its last file and comes back is no more open than any above that file was.
 */
static void plan_folders(const struct transaction *transaction, struct write *write)
{
    const char *path = write->path;
    mode_t mode = write->folder_mode ?: ACCESSPERMS;
    bool stays = true;
    for (const char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        scoped_free char *folder = text_format("%.*s", (int)(slash - path), path);
        const struct write *file = writes_find(transaction->writes, folder);
        scoped_fd found = disk_open_folder(transaction->top, folder, strlen(folder));
        struct stat status;
        if (found < 0 || fstat(found, &status) < 0)
            break;
        mode &= write->new.mode ? ACCESSPERMS : status.st_mode;
        stays &= !file || file->action != ACTION_WRITE || !file->new.mode;
        write->beside = stays ? (size_t)(slash + 1 - path) : write->beside;
    }
    write->folder_mode = mode | S_IRWXU;
}

static int make_parent(const struct transaction *transaction, const struct write *write,
                       struct spot *spot)
{
    for (size_t at = write->beside; spot->parent < 0;) {
        size_t length = strcspn(write->path + at, "/");
        scoped_free char *name = text_format("%.*s", (int)length, write->path + at);
        scoped_fd above = disk_open_folder(transaction->top, write->path, at);
        if (above < 0 || (mkdirat(above, name, write->folder_mode) < 0 && errno != EEXIST))
            return -1;
        if ((at += length + 1) >= folder_length(write->path) &&
            (spot->parent = disk_open_folder(transaction->top, write->path, at)) < 0)
            return -1;
    }
    return 0;
}

/* Those above the path, up to the one of that length. The caller's own folder stays, as in git. */
static void remove_empty_folders(int top, const char *path, size_t length)
{
    scoped_free char *folder = text_copy(path);
    struct stat here = {0}, status;
    stat(".", &here);
    while (folder_length(folder) > length) {
        folder[folder_length(folder) - 1] = '\0';
        scoped_fd above = disk_open_folder(top, folder, folder_length(folder));
        if (fstatat(above, basename(folder), &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        if ((status.st_ino == here.st_ino && status.st_dev == here.st_dev) ||
            unlinkat(above, basename(folder), AT_REMOVEDIR) < 0)
            return;
    }
}

/* The owner, the access list and the like, as far as the caller may set them. */
static void inherit(int top, const char *path, int file)
{
    scoped_fd old = open_beneath(top, path, O_RDONLY | O_NONBLOCK, 0);
    struct stat status;
    if (old < 0 || fstat(old, &status) < 0)
        return;
    if (fchown(file, status.st_uid, status.st_gid) < 0)
        (void)!fchown(file, (uid_t)-1, status.st_gid);
    static char names[ATTRIBUTE_SIZE], value[ATTRIBUTE_SIZE];
    ssize_t listed = flistxattr(old, names, sizeof names);
    for (const char *name = names; name < names + listed; name += strlen(name) + 1) {
        ssize_t length = fgetxattr(old, name, value, sizeof value);
        /* G13: what the user granted to the old content does not pass to the agent's. */
        if (length >= 0 && !text_equal(name, "security.capability"))
            fsetxattr(file, name, value, (size_t)length, 0);
    }
}

static int stage(const struct transaction *transaction, const struct write *write)
{
    scoped(spot_close) struct spot spot;
    mode_t mode = write->exact_mode ? 0600 : is_executable(write->new.mode) ? 0777 : 0666;
    if (spot_open(transaction, write, &spot) < 0 ||
        disk_copy(transaction->writes->folder, STORED(write, "new"), spot.beside, spot.names[0],
                  mode) < 0)
        return -1;
    if (!S_ISREG(write->new.mode))
        return 0;
    scoped_fd file = open_beneath(spot.beside, spot.names[0], O_RDONLY, 0);
    if (file < 0)
        return -1;
    if (S_ISREG(write->old.mode))
        inherit(transaction->top, write->path, file);
    /* EPERM: a file system with no modes. */
    if (write->exact_mode && fchmod(file, write->new.mode &ACCESSPERMS) < 0 && errno != EPERM)
        return -1;
    return transaction->writes->count <= FEW_FILES ? fsync(file) : 0;
}

static int put_in(const struct transaction *transaction, const struct write *write)
{
    scoped(spot_close) struct spot spot;
    if (spot_open(transaction, write, &spot) < 0 || make_parent(transaction, write, &spot) < 0)
        return -1;
    struct place target = target_of(&spot, write);
    if (!write->old.mode)
        unlinkat(target.dir, target.name, AT_REMOVEDIR);
    if (trade(transaction->checkout, target, &write->old,
              write->new.mode ? spot.temporary[0] : (struct place){0}, spot.temporary[1]) < 0)
        return -1;
    if (!write->new.mode)
        remove_empty_folders(transaction->top, write->path, write->beside);
    return 0;
}

static bool is_new(const struct write *write, const struct file *file)
{
    return file->mode && same_content(file, &write->new) &&
           (!same_content(&write->old, &write->new) ||
            is_executable(file->mode) == is_executable(write->new.mode));
}

/* A file that the user has changed since it was written stays: it has both sides. */
static int take_out(const struct transaction *transaction, const struct write *write)
{
    const struct checkout *checkout = transaction->checkout;
    scoped(spot_close) struct spot spot;
    if (spot_open(transaction, write, &spot) < 0)
        return errno == ENOENT ? 0 : -1;
    struct file now = disk_look(checkout, transaction->top, write->path), aside[2];
    for (int i = 0; i < 2; i++)
        aside[i] = disk_look(checkout, spot.beside, spot.names[i]);
    int users = aside[1].mode && !is_new(write, &aside[1]) ? 1 : 0;
    bool displaced = aside[users].mode && !is_new(write, &aside[users]);
    int moved = 0;
    if (displaced && (!now.mode || is_new(write, &now)))
        moved = make_parent(transaction, write, &spot) < 0
                    ? -1
                    : trade(checkout, target_of(&spot, write), &now, spot.temporary[users],
                            spot.temporary[!users]);
    else if (!write->old.mode && !aside[0].mode && is_new(write, &now))
        moved =
            trade(checkout, target_of(&spot, write), &now, (struct place){0}, spot.temporary[1]);
    if (!write->old.mode)
        remove_empty_folders(transaction->top, write->path, write->beside);
    return moved < 0 && errno != EBUSY ? -1 : 0;
}

static void rescue(const struct spot *spot, const struct write *write, struct place file)
{
    scoped_free char *name = text_format("%s.spacerun-saved", basename(write->path));
    bool named = move_to_free_name(file, (struct place){spot->beside, name}) == 0;
    scoped_free char *shown = path_shown(write->path);
    scoped_free char *kept =
        text_format("%.*s%s", (int)write->beside, write->path, named ? name : file.name);
    scoped_free char *kept_shown = path_shown(kept);
    notice("%s was saved during the apply, and that version is in %s", shown, kept_shown);
}

/* An old file that could not go back is kept, as its place has been saved to since. */
static void clear_away(const struct transaction *transaction, const struct write *write,
                       bool counts)
{
    scoped(spot_close) struct spot spot;
    if (spot_open(transaction, write, &spot) < 0)
        return;
    for (int i = 0; i < 2; i++) {
        struct place file = spot.temporary[i];
        if (faccessat(file.dir, file.name, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        bool known = !transaction->writes->staged;
        if (!known && is_at_rest(file)) {
            struct file found = disk_look(transaction->checkout, file.dir, file.name);
            known =
                same_content(&found, &write->new) || (counts && same_content(&found, &write->old));
        }
        if (known)
            unlinkat(file.dir, file.name, 0);
        else
            rescue(&spot, write, file);
    }
}

static int fail_write(const struct write *write, const char *verb)
{
    scoped_free char *shown = path_shown(write->path);
    if (errno != EBUSY)
        return fail_errno(ERR_PATCH_NOT_POSSIBLE, "cannot %s %s", verb, shown);
    error_set(ERR_CHANGES_DO_NOT_APPLY, "%s was saved during the apply, or is open for writing",
              shown);
    return fail_hint("Try again.");
}

enum which {
    DELETIONS,
    FILES
};

static int for_all(const struct transaction *transaction, enum which which, const char *verb,
                   int (*act)(const struct transaction *, const struct write *))
{
    for_each_write (write, transaction->writes)
        if (write->action == ACTION_WRITE && (which == FILES) == (write->new.mode != 0) &&
            act(transaction, write) < 0)
            return fail_write(write, verb);
    return 0;
}

static int conclude(const struct transaction *transaction, bool counts)
{
    const struct writes *writes = transaction->writes;
    int state = transaction->checkout->state;
    if (!counts && writes->staged &&
        (for_all(transaction, FILES, "put back", take_out) < 0 ||
         for_all(transaction, DELETIONS, "put back", take_out) < 0)) {
        fail_as(ERR_CHANGES_PARTLY_APPLIED);
        return fail_hint("Your files are kept. Mend that, and the next `diff` or `apply` puts "
                         "them back.");
    }
    for_each_write (write, writes)
        if (write->action == ACTION_WRITE)
            clear_away(transaction, write, counts);
    for_each_write (write, writes)
        if (counts && write->action == ACTION_WRITE && !write->new.mode)
            remove_empty_folders(transaction->top, write->path, 0);
    /* One rename ends it. If that fails, the next call comes here again, and does no harm. */
    if (tree_remove(state, "scratch/ended") == 0 && (!counts || tree_remove(state, WRITTEN) == 0))
        renameat(state, WRITING, state, counts && !writes->is_undo ? WRITTEN : "scratch/ended");
    return 0;
}

static int write_all_files(const struct transaction *transaction, struct refs *refs)
{
    struct writes *writes = transaction->writes;
    if (for_all(transaction, FILES, "write", stage) < 0)
        return -1;
    if (writes->count > FEW_FILES && syncfs(transaction->top) < 0)
        return fail_errno(ERR_PATCH_NOT_POSSIBLE, "cannot write in %s", transaction->checkout->top);
    writes->staged = true;
    if (writes_save(writes) < 0 || for_all(transaction, DELETIONS, "delete", put_in) < 0 ||
        for_all(transaction, FILES, "replace", put_in) < 0)
        return -1;
    return refs_set(transaction->checkout, refs, REF_APPLIES, writes->to);
}

static int carry_out(const struct transaction *transaction, struct refs *refs)
{
    int state = transaction->checkout->state;
    for_each_write (write, transaction->writes)
        plan_folders(transaction, write);
    if (writes_save(transaction->writes) < 0)
        return -1;
    if (renameat(state, "scratch/writes", state, WRITING) < 0 || fsync(state) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write in %s",
                          transaction->checkout->state_path);
    if (write_all_files(transaction, refs) == 0)
        return conclude(transaction, true);
    /* A git that was killed may have moved the ref. */
    struct error reason = *last_error();
    bool counts = refs_read(transaction->checkout, refs) == 0 &&
                  text_equal(refs->id[REF_APPLIES], transaction->writes->to);
    if (conclude(transaction, counts) < 0)
        return -1;
    *last_error() = reason;
    return counts ? 0 : -1;
}

static int recover(struct checkout *checkout, int top, const struct refs *refs, bool *counts)
{
    scoped_writes writes = WRITES_INIT;
    int found = writes_load(checkout, WRITING, &writes);
    *counts = found > 0 && text_equal(refs->id[REF_APPLIES], writes.to);
    return found <= 0 ? found : conclude(&(struct transaction){checkout, top, &writes}, *counts);
}

int transaction_recover(struct checkout *checkout, int top, const struct refs *refs)
{
    bool counts;
    if (!transaction_was_cut(checkout))
        return 0;
    if (recover(checkout, top, refs, &counts) < 0)
        return -1;
    if (transaction_was_cut(checkout))
        return fail(ERR_STORE_WRITE_FAILED, "cannot close an earlier apply in %s",
                    checkout->state_path);
    checkout_warn(checkout, "an earlier apply was cut short, %s",
                  counts ? "but had written all its changes" : "and has been taken back");
    return 0;
}

/* In a session of its own, so that neither Ctrl-C nor a lost terminal stops it midway. */
int transaction_run(struct checkout *checkout, int top, struct refs *refs, struct writes *writes)
{
    struct error *outcome =
        mmap(NULL, sizeof *outcome, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    fflush(NULL);
    pid_t child = outcome == MAP_FAILED ? -1 : child_fork(CHILD_OUTLIVES_US | CHILD_OWN_SESSION);
    if (child < 0)
        return fail_errno(ERR_PATCH_NOT_POSSIBLE, "cannot start the process that writes");
    if (child == 0) {

        signal(SIGPIPE, SIG_IGN);
        signal(SIGXFSZ, SIG_IGN);
        int result = carry_out(&(struct transaction){checkout, top, writes}, refs);
        *outcome = *last_error();
        _exit(result < 0);
    }
    int status = child_wait(child);
    *last_error() = *outcome;
    munmap(outcome, sizeof *outcome);
    if (status == 0 || status == 1)
        return -status;
    bool counts;
    if (refs_read(checkout, refs) < 0 || recover(checkout, top, refs, &counts) < 0)
        return -1;
    return text_equal(refs->id[REF_APPLIES], writes->to)
               ? 0
               : fail(ERR_PATCH_NOT_POSSIBLE, "the process that writes was killed");
}
