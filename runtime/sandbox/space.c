/* The one path by which a space is confined. Every command descends from the process built here. */
#include "runtime/sandbox/space.h"

#include <linux/mount.h>
#include <sys/syscall.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/confine/confine.h"
#include "runtime/sandbox/quotas.h"
#include "runtime/sandbox/rootfs/mounts.h"
#include "runtime/wire/sudo.h"

struct job_sheet {
    int own_disk;
    const char *init_path;
};

/* Only a mount of this namespace can be bound. Any place will do that the root leaves behind. */
static int adopt_disk(int own_disk)
{
    if (own_disk >= 0 &&
        syscall(SYS_move_mount, own_disk, "", AT_FDCWD, "spaces", MOVE_MOUNT_F_EMPTY_PATH) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot mount the space's disk");
    return 0;
}

static int limit_files(const struct plan *plan)
{
    if (!plan->no_preallocation)
        return 0;
    return confine_syscalls(FILTER_PREALLOCATION);
}

static int build_and_run(const void *context, int channel)
{
    const struct job_sheet *sheet = context;
    struct plan received, *plan = &received;
    if (plan_receive(channel, plan) < 0)
        return -1;
    if (sethostname(plan->hostname, strlen(plan->hostname)) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot set the space's host name");
    /* The space's own /proc/sys is read-only by the time that it is needed. */
    scoped_fd proc = open_dir_at(AT_FDCWD, "/proc");
    scoped_fd root = -1, program = -1;
    if (adopt_disk(sheet->own_disk) < 0 ||
        mounts_build(plan, sheet->init_path, &root, &program) < 0 || confine_root(root) < 0 ||
        confine_user_namespace(proc, 0) < 0 || limit_shares(proc) < 0 ||
        limit_processes(plan->process_limit) < 0 || confine_privileges() < 0 ||
        confine_files(plan, root, program) < 0 ||
        confine_syscalls(plan->has_helper ? FILTER_SUDO_SPACE : FILTER_SPACE) < 0 ||
        limit_files(plan) < 0)
        return -1;
    return sandbox_execute(program,
                           plan->image.layer  ? SUDO_INIT_NAME
                           : plan->has_helper ? HELPING_INIT_NAME
                                              : "init",
                           channel);
}

int space_spawn(const struct placement *placement, int store_dir, int own_disk,
                struct sandbox *init)
{
    scoped_fd present = helper_open("init");
    scoped_free char *init_path = installed_path("libexec/spacerun/init");
    struct job_sheet sheet = {own_disk, init_path};
    struct placement in_store = *placement;
    in_store.folder = store_dir;
    return present < 0 ? -1 : sandbox_spawn(&in_store, build_and_run, &sheet, init);
}
