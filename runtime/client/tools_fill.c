#include "runtime/client/tools_fill.h"

#include <sys/stat.h>

#include "policy/labels.h"
#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"
#include "runtime/client/content/tools_input.h"
#include "runtime/client/content/tools_seal.h"
#include "runtime/client/network/report.h"
#include "runtime/client/space/session.h"

/* One byte of one file stands for each key, so no lock file is left over for a removed volume. */
static int lock_key(int tools, const struct volume *volume)
{
    struct flock byte = {
        .l_type = F_WRLCK, .l_start = (off_t)(strtoull(volume->key, NULL, 16) >> 2), .l_len = 1};
    scoped_fd lock = openat(tools, ".fills", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock >= 0 && fcntl(lock, F_OFD_SETLK, &byte) == 0)
        return fd_take(&lock);
    if (lock >= 0)
        notice("waiting for another fill of %s", volume->key);
    if (lock < 0 || TEMP_FAILURE_RETRY(fcntl(lock, F_OFD_SETLKW, &byte)) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot lock tools volume %s", volume->key);
    return fd_take(&lock);
}

/* Moves whatever stands under the volume's name into the draft. */
static int discard_unfilled(const struct store *store, const struct volume *volume,
                            const struct draft *draft)
{
    if (faccessat(store->dir, volume->path, F_OK, AT_SYMLINK_NOFOLLOW) < 0)
        return 0;
    scoped_fd lock = content_lock(store);
    json_auto_t *users = lock < 0 ? NULL : content_users(store);
    if (!users)
        return -1;
    if (content_refuse_in_use(store, users, volume->root, ERR_TOOLS_MARKER_MISMATCH, volume->name) <
        0)
        return fail_context("its marker is absent or wrong, and it cannot be filled again");
    return draft_swallow(store, draft, volume->path);
}

/* The draft's volume/, as it will stand in tools/. Gives its root. */
static int make_volume(const struct draft *draft, const json_t *labels, uid_t owner)
{
    scoped_free char *text = json_dumps(labels, JSON_COMPACT);
    if (mkdirat(draft->dir, "volume", 0700) < 0 || mkdirat(draft->dir, "volume/root", 0755) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot make the volume");
    scoped_fd root = open_dir_at(draft->dir, "volume/root");
    if (root < 0 || fchown(root, owner, owner) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot hand the volume to its space");
    return replace_file_at(draft->dir, "volume/labels.json", text, strlen(text), false) < 0
               ? -1
               : fd_take(&root);
}

static int run_command(const struct space *space, const struct fill *fill)
{
    struct command command = {
        .argv = fill->command,
        .workdir = SPACE_TOOLS,
        .timeout_ms = fill->timeout_ms,
        .one_output = true,
    };
    scoped(session_close) struct session session = SESSION_INIT;
    if (session_start(space, &command, &session) < 0)
        return fail_as(ERR_TOOLS_FILL_FAILED);

    /* stdout is kept for our own answer. */
    scoped_fd answer = fcntl(STDOUT_FILENO, F_DUPFD_CLOEXEC, 3);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    int status = session_attach(&session);
    dup2(answer, STDOUT_FILENO);
    if (session.timed_out) {
        error_set(ERR_TOOLS_FILL_FAILED, "%s ran out of time", fill->command[0]);
        return fail_hint("Give it longer with --timeout.");
    }
    if (status > 0)
        return fail(ERR_TOOLS_FILL_FAILED, "%s ended with status %d", fill->command[0], status);
    return status;
}

struct handover {
    int root;
    uid_t user;
    gid_t group;
};

static int change_owner(void *context)
{
    const struct handover *to = context;
    return tree_give(to->root, ".", to->user, to->group);
}

/* A lent id is known only once the space exists, and what it owns is closed to the caller. */
static int hand_over(const struct space *space, struct handover to)
{
    return space->spec.own_id ? space_reach(space, change_owner, &to, 0) : 0;
}

/* When this returns, no process is left that could write to the volume. */
static int run_filler(struct new_space *filler, const struct fill *fill, int root)
{
    scoped_fd lifeline = -1;
    scoped(space_close) struct space space = SPACE_INIT;
    if (space_bring_up(filler, &lifeline, &space) < 0)
        return -1;
    struct handover to_space = {root, (uid_t)space.spec.host_id, spec_host_group(&space.spec)};
    int outcome = hand_over(&space, to_space) < 0 ? -1 : run_command(&space, fill);
    struct error reason = *last_error();
    json_decref(space_stop(&space, 0));
    if (outcome == 0 &&
        (outcome = hand_over(&space, (struct handover){root, geteuid(), getegid()})) < 0)
        reason = *last_error();
    network_print_refusals(space.dir, NULL);
    if (space_remove(&space) < 0 && outcome == 0)
        return -1;
    *last_error() = reason;
    return outcome;
}

static int fill_anew(struct new_space *filler, const struct volume *volume, int tools,
                     const struct fill *fill)
{
    const struct store *store = &filler->store;
    struct space_spec *spec = &filler->spec;
    scoped(draft_end) struct draft draft = DRAFT_INIT;
    if (draft_begin(store, &draft) < 0 || discard_unfilled(store, volume, &draft) < 0)
        return -1;
    uid_t owner = spec->host_id ? (uid_t)spec->host_id : (uid_t)-1;
    json_auto_t *labels = volume_labels(store, volume, fill->description);
    scoped_fd root = make_volume(&draft, labels, owner);
    if (root < 0 ||
        (!isatty(STDIN_FILENO) && tools_input_unpack(stdin, volume->key, root, owner) < 0))
        return -1;

    spec->tools =
        (struct space_tools){.present = true,
                             .writable = true,
                             .key = spec_text(spec, volume->key),
                             .root = spec_hold(spec, text_format("%s/volume/root", draft.path))};
    new_space_make_internal(filler, "tools-fill");
    if (run_filler(filler, fill, root) < 0 || tools_seal(root, volume->key) < 0)
        return -1;
    if (renameat(draft.dir, "volume", tools, volume->name) < 0 || fsync(tools) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot put the volume in place");
    return 0;
}

json_t *tools_fill(struct new_space *filler, const struct fill *fill)
{
    const struct store *store = &filler->store;
    struct volume volume;
    scoped_fd tools =
        volume_locate(store, fill->key, &volume) < 0 ? -1 : store_folder(store, "tools");
    scoped_fd lock = tools < 0 ? -1 : lock_key(tools, &volume);
    if (lock < 0)
        return NULL;
    bool reused = volume_check(store, &volume) == 0;
    if (!reused && fill_anew(filler, &volume, tools, fill) < 0) {
        error_add_context("cannot fill tools volume %s", volume.key);
        return NULL;
    }
    json_auto_t *users = content_users(store);
    json_t *answer = users ? volume_describe(store, &volume, users) : NULL;
    json_object_set_new(answer, "reused", json_boolean(reused));
    return answer;
}
