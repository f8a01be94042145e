#include "runtime/client/code/leftovers.h"

#include <sys/file.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/tree.h"
#include "runtime/client/code/moved.h"
#include "runtime/client/code/steps.h"
#include "runtime/client/code/transaction.h"

#define ARRIVING ".spacerun-arriving" /* as in code.sh */

static bool has(const struct checkout *checkout, const char *name)
{
    return faccessat(checkout->state, name, F_OK, 0) == 0;
}

static int forget_refs(const struct checkout *checkout)
{
    bool has_refs =
        !checkout->plain && has(checkout, "has-refs") && access(checkout->git_dir, F_OK) == 0;
    return has_refs ? refs_forget(checkout) : 0;
}

static int remove_arriving(void *context)
{
    const struct checkout *checkout = context;
    scoped_fd files = space_open_files(checkout->space);
    scoped_fd work = open_dir_at(files, "work");
    return files < 0 ? -1 : work < 0 ? 0 : tree_remove(work, ARRIVING);
}

/* 1 when there is something at the project's place, else 0. */
static int find_project(void *context)
{
    const struct checkout *checkout = context;
    scoped_fd files = space_open_files(checkout->space);
    scoped_free char *folder = text_format("work/%s", basename(checkout->inner));
    return files < 0 ? -1 : fstatat(files, folder, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0;
}

int leftovers_of_arrival(struct checkout *checkout)
{
    if (forget_refs(checkout) < 0 || space_reach(checkout->space, remove_arriving, checkout, 0) < 0)
        return -1;
    const char *const names[] = {"has-refs", "history", "others", "remotes", LARGE, "project.git"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (tree_remove(checkout->state, names[i]) < 0)
            return -1;
    return 0;
}

static int end_apply(struct checkout *checkout)
{
    struct refs refs;
    if (!transaction_was_cut(checkout))
        return 0;
    scoped_fd top = checkout_open_top(checkout);
    if (top < 0 || (checkout->lock < 0 && checkout_lock(checkout) < 0) ||
        refs_read(checkout, &refs) < 0)
        return -1;
    return transaction_recover(checkout, top, &refs);
}

/* A folder at the project's own place is whole, and may have been worked in. */
static int drop_project(struct checkout *checkout)
{
    struct space *space = checkout->space;
    int found = space_reach(space, find_project, checkout, 0);
    if (found != 0)
        return found < 0 ? -1 : 0;
    space->spec.project = (struct space_project){0};
    spec_reset_workdir(&space->spec);
    return space_save(space);
}

static bool is_in_use(const struct checkout *checkout)
{
    scoped_fd lock = openat(checkout->state, "lock", O_RDWR | O_CLOEXEC);
    return flock(lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

int transfer_tidy(struct space *space)
{
    scoped_checkout checkout = {0};
    if (!space->spec.project.present || space->spec.project.far)
        return 0;
    if (checkout_open(space, NULL, &checkout) < 0)
        return -1;
    bool any = has(&checkout, "scratch") ||
               has(&checkout, "has-refs") != (checkout.arrival != NULL) ||
               transaction_was_cut(&checkout);
    if (checkout.arrival && (!any || is_in_use(&checkout)))
        return 0;
    if (checkout_lock(&checkout) < 0 || end_apply(&checkout) < 0 ||
        (!has(&checkout, "arrival.json") &&
         (leftovers_of_arrival(&checkout) < 0 || drop_project(&checkout) < 0)))
        return -1;
    return any;
}

int transfer_forget(struct space *space)
{
    scoped_checkout checkout = {0};
    if (checkout_open(space, NULL, &checkout) < 0)
        return 0;
    if (access(checkout.top, F_OK) < 0)
        moved_find_project(&checkout);
    if (end_apply(&checkout) < 0)
        notice("an apply was cut short, and files named .spacerun-* may be yours: %s",
               last_error()->message);
    if (forget_refs(&checkout) < 0)
        notice("the refs under refs/spacerun/spaces/%s/ stay in %s: %s", space->id, checkout.top,
               last_error()->message);
    return 0;
}
