#include "runtime/client/code/leftovers.h"

#include <sys/file.h>

#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/tree.h"
#include "runtime/cli/remote/ssh_server.h"
#include "runtime/client/code/code.h"
#include "runtime/client/code/moved.h"
#include "runtime/client/code/transaction.h"

#define ARRIVING ".spacerun-arriving" /* as in code.sh */

static bool has(const struct site *site, const char *name)
{
    return faccessat(site->state, name, F_OK, 0) == 0;
}

static int forget_refs(const struct site *site)
{
    bool has_refs = !site->plain && has(site, "has-refs") && access(site->git_dir, F_OK) == 0;
    return has_refs ? refs_forget(site) : 0;
}

int leftovers_of_arrival(struct site *site)
{
    scoped_fd work = open_dir_at(site->space->dir, "work");
    if (forget_refs(site) < 0 || (work >= 0 && tree_remove(work, ARRIVING) < 0))
        return -1;
    const char *const names[] = {"has-refs", LARGE, "project.git"};
    for (size_t i = 0; i < COUNT(names); i++)
        if (tree_remove(site->state, names[i]) < 0)
            return -1;
    return 0;
}

static int end_apply(struct site *site)
{
    struct refs refs;
    if (!transaction_was_cut(site))
        return 0;
    scoped_fd top = site_open_top(site);
    if (top < 0 || (site->lock < 0 && site_lock(site) < 0) || refs_read(site, &refs) < 0)
        return -1;
    return transaction_recover(site, top, &refs);
}

/* A folder at the project's own place is whole, and may have been worked in. */
static int drop_project(struct site *site)
{
    struct space *space = site->space;
    scoped_free char *folder = text_format("work/%s", basename(site->inner));
    if (faccessat(space->dir, folder, F_OK, AT_SYMLINK_NOFOLLOW) == 0)
        return 0;
    json_object_del(space->record, "project");
    json_object_set_new(space->record, "workdir", json_sprintf("/spaces/%s", space->id));
    return space_save(space);
}

static bool is_in_use(const struct site *site)
{
    scoped_fd lock = openat(site->state, "lock", O_RDWR | O_CLOEXEC);
    return flock(lock, LOCK_EX | LOCK_NB) < 0 && errno == EWOULDBLOCK;
}

int transfer_tidy(struct space *space)
{
    scoped_site site = {0};
    if (!has_project(space) || far_project(space))
        return 0;
    if (site_open(space, NULL, &site) < 0)
        return -1;
    bool any = has(&site, "scratch") || has(&site, "has-refs") != (site.arrival != NULL) ||
               transaction_was_cut(&site);
    if (site.arrival && (!any || is_in_use(&site)))
        return 0;
    if (site_lock(&site) < 0 || end_apply(&site) < 0 ||
        (!has(&site, "arrival.json") &&
         (leftovers_of_arrival(&site) < 0 || drop_project(&site) < 0)))
        return -1;
    return any;
}

void transfer_forget(const struct space *space)
{
    if (far_took(space, STEP_FORGET))
        return;
    scoped_site site = {0};
    if (!has_project(space) || site_open((struct space *)space, NULL, &site) < 0)
        return;
    if (access(site.top, F_OK) < 0)
        moved_find_project(&site);
    if (end_apply(&site) < 0)
        notice("an apply was cut short, and files named .spacerun-* may be yours: %s",
               last_error()->message);
    if (forget_refs(&site) < 0)
        notice("the refs under refs/spacerun/spaces/%s/ stay in %s: %s", space->id, site.top,
               last_error()->message);
}
