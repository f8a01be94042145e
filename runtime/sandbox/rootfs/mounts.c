/*
 * G1 and G14: the root of a space.
 *
 * A scratch tmpfs, the stage, holds the skeleton: every generated file and mount point. The root is
 * the skeleton itself, or the skeleton laid over an image. Sources and targets are held by
 * descriptor, and a target is reached through no link, so no path can be swapped under us.
 */
#include "runtime/sandbox/rootfs/mounts.h"

#include <inttypes.h>
#include <limits.h>
#include <linux/mount.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"
#include "runtime/base/tree_copy.h"

/* Any folder would do for the stage. This one exists in every store, and no source lies in it. */
#define STAGE "trash"

/* <sys/mount.h> and <linux/mount.h> clash in some C libraries, and older ones lack the newer calls.
 */
static int mount_on(const char *type, const char *target, unsigned long flags, const char *options)
{
    return (int)syscall(SYS_mount, type, target, type, flags, options);
}

static int bind_on(int source, int target, const struct planned_mount *mount)
{
    struct mount_attr attributes = {
        .attr_set = MOUNT_ATTR_NOSUID | (mount->writable ? 0 : MOUNT_ATTR_RDONLY) |
                    (mount->kind == MOUNT_DEVICE ? 0 : MOUNT_ATTR_NODEV) |
                    (mount->no_exec ? MOUNT_ATTR_NOEXEC : 0),
    };
    unsigned whole = AT_EMPTY_PATH | AT_RECURSIVE;
    scoped_fd copy = (int)syscall(SYS_open_tree, source, "", OPEN_TREE_CLONE | O_CLOEXEC | whole);
    if (copy < 0 || syscall(SYS_mount_setattr, copy, "", whole, &attributes, sizeof attributes) < 0)
        return -1;
    return (int)syscall(SYS_move_mount, copy, "", target, "",
                        MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH);
}

/* Layers go by descriptor: a path would show in `mount`, and commas and colons in it would parse.
 */
static int overlay_on(int top, int source, int target)
{
    char options[96];
    text_put(options, sizeof options, "lowerdir=%s:%s", FD_PATH(top), FD_PATH(source));
    return mount_on("overlay", FD_PATH(target), MS_RDONLY | MS_NOSUID | MS_NODEV, options);
}

/* The folder with the shared layers, while a plan that has any is carried out. */
static int shared_layers = -1;

/* Those descriptors stay open until the exec. */
static char *under_shared(const char *lower, const struct planned_mount *mount)
{
    scoped_free char *names = text_copy(mount->shared ?: ""), *all = text_copy("");
    for (char *rest = mount->shared ? names : NULL, *name; (name = strsep(&rest, ":"));) {
        int folder = open_beneath(shared_layers, name, O_PATH | O_DIRECTORY, 0);
        if (folder < 0)
            return NULL;
        scoped_free char *above = all;
        all = text_format("%s%s%s", above, FD_PATH(folder), rest || *lower ? ":" : "");
    }
    return text_format("%s%s", all, lower);
}

/* G16. overlayfs never writes to a lower layer. `userxattr` is what a user namespace may use. */
static int layers_on(const char *lower, int target, const struct planned_mount *mount,
                     unsigned long flags)
{
    scoped_fd layer = open_dir_at(AT_FDCWD, mount->layer);
    scoped_fd upper = open_dir_at(layer, "upper"), work = open_dir_at(layer, "work");
    /* A volatile mount leaves a mark there, which would refuse the next one. */
    scoped_free char *lowers = under_shared(lower, mount);
    if (upper < 0 || work < 0 || !lowers || tree_remove(work, "work") < 0)
        return -1;
    scoped_free char *options =
        text_format("lowerdir=%s,upperdir=%s,workdir=%s,userxattr,index=off%s", lowers,
                    FD_PATH(upper), FD_PATH(work), mount->never_synced ? ",volatile" : "");
    return mount_on("overlay", FD_PATH(target), flags, options);
}

static int layer_on(int source, int target, const struct planned_mount *mount, unsigned long flags)
{
    return layers_on(source < 0 ? "" : FD_PATH(source), target, mount, flags);
}

static int open_source(const struct planned_mount *mount)
{
    struct stat found;
    scoped_fd source = open(mount->source, O_PATH | O_CLOEXEC);
    if (source < 0 || fstat(source, &found) < 0)
        return -1;
    errno = ESTALE;
    return found.st_dev == mount->device && found.st_ino == mount->inode ? fd_take(&source) : -1;
}

/* Opens the folder that the first `length` bytes of a path name, and makes what is missing. */
static int open_folder(int root, const char *path, size_t length)
{
    char relative[PATH_MAX];
    text_put(relative, sizeof relative, ".%.*s", (int)length, path);
    int folder = open_beneath(root, relative, O_PATH | O_DIRECTORY, 0);
    char *name = strrchr(relative, '/');
    if (folder >= 0 || errno != ENOENT || !name)
        return folder;
    scoped_fd above = open_folder(root, path, (size_t)(name - relative) - 1);
    if (above < 0 || mkdirat(above, name + 1, 0755) < 0)
        return -1;
    return open_beneath(above, name + 1, O_PATH | O_DIRECTORY, 0);
}

/* Where entries are made. Neighbours share a folder, so the last one stays open. */
struct site {
    int root, folder;
    const char *path; /* the folder is its first `length` bytes */
    size_t length;
};

static void site_close(struct site *site)
{
    fd_close(&site->folder);
}

static int site_enter(struct site *site, const char *path, size_t length)
{
    if (site->folder < 0 || length != site->length || memcmp(path, site->path, length) != 0) {
        site_close(site);
        *site = (struct site){site->root, open_folder(site->root, path, length), path, length};
    }
    return site->folder;
}

static int make_entry(struct site *site, enum entry_kind kind, const char *path,
                      const char *content)
{
    const char *name = strrchr(path, '/') + 1;
    int above = site_enter(site, path, (size_t)(name - path) - 1);
    if (above < 0)
        return -1;
    if (kind == ENTRY_FOLDER)
        return mkdirat(above, name, 0755) < 0 && errno != EEXIST ? -1 : 0;
    if (kind == ENTRY_PRIVATE_FOLDER)
        return mkdirat(above, name, 0700);
    if (kind == ENTRY_LINK)
        return symlinkat(content, above, name);
    scoped_fd file = openat(above, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0644);
    if (file < 0 || kind == ENTRY_FILE)
        return file < 0 ? -1 : write_all(file, content, strlen(content));
    scoped_fd source = open(content, O_RDONLY | O_CLOEXEC);
    return source < 0 ? -1 : copy_all(source, file);
}

static int make_mount_point(struct site *site, const struct planned_mount *mount)
{
    return make_entry(site, mount->is_file ? ENTRY_FILE : ENTRY_FOLDER, mount->target, "");
}

/* Those that lie in that tmpfs; for NULL, those that lie in none. */
static int make_entries(const struct plan *plan, const struct planned_mount *tmpfs, int root)
{
    scoped(site_close) struct site site = {.root = root, .folder = -1};
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct planned_entry *entry = &plan->entries[i];
        if (tmpfs && !lies_within(entry->path, tmpfs->target))
            continue;
        const struct planned_mount *above = plan_enclosing(plan, entry->path);
        if ((above && above->kind == MOUNT_TMPFS ? above : NULL) == tmpfs &&
            make_entry(&site, entry->kind, entry->path, entry->content) < 0)
            return fail_errno(ERR_SANDBOX_FAILED, "cannot make %s", entry->path);
    }
    return 0;
}

static int fill_tmpfs(const struct plan *plan, const struct planned_mount *tmpfs, int root)
{
    if (make_entries(plan, tmpfs, root) < 0)
        return -1;
    if (!tmpfs->source)
        return 0;
    scoped_fd from = open_source(tmpfs), to = open_beneath(root, tmpfs->target + 1, O_PATH, 0);
    if (from < 0 || to < 0 || tree_copy(from, to) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot copy the image's %s", tmpfs->target);
    return 0;
}

static int build_skeleton(const struct plan *plan, int skeleton)
{
    if (make_entries(plan, NULL, skeleton) < 0)
        return -1;
    scoped(site_close) struct site site = {.root = skeleton, .folder = -1};
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct planned_mount *mount = &plan->mounts[i];
        const struct planned_mount *above = plan_enclosing(plan, mount->target);
        bool needed = !above || above->kind == MOUNT_OVERLAY || mount->kind == MOUNT_OVERLAY;
        if (needed && mount->kind != MOUNT_INHERITED && make_mount_point(&site, mount) < 0)
            return fail_errno(ERR_SANDBOX_FAILED, "cannot make a place for %s", mount->target);
    }
    return 0;
}

/* The kernel refuses a fresh /proc that keeps access times otherwise than the host's does. */
static unsigned long atime_of_proc(void)
{
    struct statvfs host;
    if (statvfs("/proc", &host) < 0)
        return 0;
    unsigned long folders = host.f_flag & ST_NODIRATIME ? MS_NODIRATIME : 0;
    if (host.f_flag & ST_NOATIME)
        return folders | MS_NOATIME;
    return folders | (host.f_flag & ST_RELATIME ? MS_RELATIME : MS_STRICTATIME);
}

void mounts_cover_proc(void)
{
    mount_on("proc", "/proc", MS_NOSUID | MS_NODEV | MS_NOEXEC | atime_of_proc(), NULL);
}

static int attach(const struct planned_mount *mount, int skeleton, int target)
{
    unsigned long flags =
        MS_NOSUID | (mount->writable ? 0 : MS_RDONLY) | (mount->no_exec ? MS_NOEXEC : 0);
    char options[96];
    scoped_fd source = mount->source ? open_source(mount) : -1;
    if (mount->source && source < 0)
        return -1;
    switch (mount->kind) {
    case MOUNT_OVERLAY: {
        scoped_fd top = open_beneath(skeleton, mount->target + 1, O_PATH, 0);
        return overlay_on(top, source, target);
    }
    case MOUNT_LAYERED:
        return layer_on(source, target, mount, flags | MS_NODEV);
    case MOUNT_TMPFS:
        /* Empty files cost kernel memory too. In a sticky /dev, O_CREAT would open no device. */
        text_put(options, sizeof options, "mode=%s,size=%" PRIu64 ",nr_inodes=%" PRIu64,
                 text_equal(mount->target, "/dev") ? "755" : "1777", mount->size,
                 mount->size / 2048 + 1024);
        return mount_on("tmpfs", FD_PATH(target), flags | MS_NODEV, options);
    case MOUNT_PROC:
        return mount_on("proc", FD_PATH(target), flags | MS_NODEV | atime_of_proc(), NULL);
    case MOUNT_CGROUP1:
        return mount_on("cgroup", FD_PATH(target), flags | MS_NODEV, mount->controllers);
    case MOUNT_CGROUP2:
        return mount_on("cgroup2", FD_PATH(target), flags | MS_NODEV, NULL);
    case MOUNT_QUEUES:
        return mount_on("mqueue", FD_PATH(target), flags | MS_NODEV, NULL);
    case MOUNT_DEVPTS:
        return mount_on("devpts", FD_PATH(target), flags,
                        "newinstance,ptmxmode=666,mode=600,max=256");
    case MOUNT_SEALED:
        return bind_on(target, target, mount);
    case MOUNT_HIDDEN:
        source = open(mount->is_file ? STAGE "/empty-file" : STAGE "/empty", O_PATH | O_CLOEXEC);
        return bind_on(source, target, mount);
    default:
        return bind_on(source, target, mount);
    }
}

static int explain(const struct planned_mount *mount)
{
    if (mount->kind == MOUNT_PROC && errno == EPERM) {
        error_set_errno(
            ERR_PROC_UNAVAILABLE,
            "cannot mount a fresh /proc, because a part of this system's /proc is covered");
        return fail_hint("That is usual in a container. Run spacerun on the host, or unmask /proc: "
                         "--security-opt systempaths=unconfined (Docker), unmask=ALL (Podman).");
    }
    error_set_errno(ERR_SANDBOX_FAILED, "cannot mount %s", mount->target);
    if (errno == ELOOP || errno == ENOTDIR)
        return fail_hint(
            "A link or a file is in the way of this mount. In a space that exists, delete it from "
            "home/, work/ or layers/ in the space's folder, under spaces/ in the state folder.");
    if ((mount->kind == MOUNT_OVERLAY || mount->kind == MOUNT_LAYERED) && errno != EPERM)
        return fail_hint(
            "overlayfs must be able to read %s, and nothing may be mounted beneath it.",
            mount->source ?: "the state folder");
    return -1;
}

static int place(const struct planned_mount *mount, int skeleton, int root)
{
    scoped_fd target = open_beneath(root, mount->target + 1, O_PATH, 0);
    scoped(site_close) struct site site = {.root = root, .folder = -1};
    if (target < 0 && errno == ENOENT && make_mount_point(&site, mount) == 0)
        target = open_beneath(root, mount->target + 1, O_PATH, 0);
    return target < 0 || attach(mount, skeleton, target) < 0 ? explain(mount) : 0;
}

static int build_stage(void)
{
    if (mount_on(NULL, "/", MS_REC | MS_PRIVATE, NULL) < 0 ||
        mount_on("tmpfs", STAGE, MS_NOSUID | MS_NODEV, "mode=755,size=16m") < 0 ||
        mkdir(STAGE "/skeleton", 0755) < 0 || mkdir(STAGE "/root", 0755) < 0 ||
        mkdir(STAGE "/empty", 0555) < 0 || mknod(STAGE "/empty-file", S_IFREG | 0444, 0) < 0 ||
        mknod(STAGE "/init", S_IFREG, 0) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot prepare the space's mounts");
    return 0;
}

/* overlayfs takes only a mount of this namespace as a layer. */
static int adopt_owned(const struct plan *plan)
{
    for (size_t i = 0; i < plan->owned_count; i++) {
        scoped_free char *point = text_format(STAGE "/owned-%zu", i);
        if (mkdir(point, 0755) < 0 || syscall(SYS_move_mount, plan->owned[i], "", AT_FDCWD, point,
                                              MOVE_MOUNT_F_EMPTY_PATH) < 0)
            return fail_errno(ERR_SANDBOX_FAILED, "cannot mount a folder under the space's id");
    }
    return 0;
}

static int image_on(int skeleton, int image, int target, const struct planned_mount *mount)
{
    if (!mount->layer)
        return overlay_on(skeleton, image, target);
    scoped_free char *lower = text_format("%s:%s", FD_PATH(skeleton), FD_PATH(image));
    return layers_on(lower, target, mount, MS_NOSUID | MS_NODEV);
}

static int mount_root(const struct plan *plan, int skeleton)
{
    scoped_fd point = open(STAGE "/root", O_PATH | O_CLOEXEC);
    scoped_fd image = plan->image.source ? open_source(&plan->image) : -1;
    if (plan->image.source ? image_on(skeleton, image, point, &plan->image) < 0
                           : bind_on(skeleton, point, &(struct planned_mount){0}) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot mount the space's root");
    return open(STAGE "/root", O_PATH | O_CLOEXEC);
}

/* The agent may share its owner with init's file, and could overwrite it by way of /proc. */
static int seal_program(const char *path)
{
    scoped_fd source = open(path, O_PATH | O_CLOEXEC);
    scoped_fd point = open(STAGE "/init", O_PATH | O_CLOEXEC);
    if (source < 0 || bind_on(source, point, &(struct planned_mount){0}) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot mount %s", path);
    return open(STAGE "/init", O_PATH | O_CLOEXEC);
}

/* In a root of its own the space can shut the way to a mount, and then could not open it again. */
static void open_way_to(int root, const char *target)
{
    for (const char *slash = target; slash; slash = strchr(slash + 1, '/')) {
        struct stat found;
        scoped_fd folder = open_folder(root, target, (size_t)(slash - target));
        if (folder >= 0 && fstat(folder, &found) == 0 && !(found.st_mode & S_IXUSR))
            chmod(FD_PATH(folder), (found.st_mode & ALLPERMS) | S_IRWXU);
    }
}

int mounts_build(const struct plan *plan, const char *init_path, int *root, int *program)
{
    if (build_stage() < 0 || adopt_owned(plan) < 0)
        return -1;
    if (plan->shared.source)
        shared_layers = open(plan->shared.source, O_PATH | O_CLOEXEC);
    scoped_fd skeleton = open(STAGE "/skeleton", O_PATH | O_CLOEXEC);
    if (build_skeleton(plan, skeleton) < 0 || (*root = mount_root(plan, skeleton)) < 0 ||
        (*program = seal_program(init_path)) < 0)
        return -1;
    for (size_t i = 0; i < plan->mount_count; i++) {
        const struct planned_mount *mount = &plan->mounts[i];
        if (plan->image.layer && !plan_enclosing(plan, mount->target))
            open_way_to(*root, mount->target);
        if ((mount->kind != MOUNT_INHERITED && place(mount, skeleton, *root) < 0) ||
            (mount->kind == MOUNT_TMPFS && fill_tmpfs(plan, mount, *root) < 0))
            return -1;
    }
    return 0;
}
