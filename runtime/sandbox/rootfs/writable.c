/* The places on a read-only root to which programs expect to write. */
#include <sys/stat.h>

#include "policy/image_folders.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/store/layers.h"
#include "runtime/sandbox/rootfs/plan.h"

#define RUN_BYTES (64 * MIB)

static const struct {
    const char *path, *leads_to;
} var_links[] = {{"/var/run", "/run"}, {"/var/lock", "/run/lock"}, {"/var/tmp", "/tmp"}};

/* It starts with what the image has there, and has room for that on top. */
static void plan_run_folder(const struct space *space, const char *target, struct plan *plan)
{
    struct planned_mount mount = {.kind = MOUNT_TMPFS, .target = (char *)target, .writable = true};
    scoped_free char *source = image_seed(space, target, &mount.size);
    if (mount.size > MOST_SEED_BYTES)
        return;
    mount.source = source;
    mount.size += RUN_BYTES;
    if (!mount.source || plan_source(plan, space->store->dir, mount) < 0)
        plan_mount(plan, mount);
}

void rootfs_plan_run(const struct space *space, struct plan *plan)
{
    const char *image = space->spec.image.root;
    bool has_run = !space->spec.read_only;
    if (has_run) {
        plan_run_folder(space, "/run", plan);
        plan_entry(plan, ENTRY_FOLDER, "/run/lock", "");
        plan_entry(plan, ENTRY_PRIVATE_FOLDER, SPACE_RUNTIME_DIR, "");
    }
    /* No link may hide a file of the image's, nor the folder for it a /var that is itself a link.
     */
    scoped_free char *var = image ? image_resolve(space, "/var") : text_copy("/var");
    for (size_t i = 0; i < COUNT(var_links) && text_equal(var, "/var"); i++) {
        bool to_run = lies_within(var_links[i].leads_to, "/run");
        if (to_run && !has_run)
            continue;
        if (!image || !image_ships_in(space, var_links[i].path))
            plan_entry(plan, ENTRY_LINK, var_links[i].path, var_links[i].leads_to);
        else if (to_run)
            plan_run_folder(space, var_links[i].path, plan);
    }
}

char *rootfs_follow_var_link(const struct plan *plan, const char *path)
{
    for (size_t i = 0; i < plan->entry_count; i++) {
        const struct planned_entry *entry = &plan->entries[i];
        const char *rest = text_after(path, entry->path);
        if (entry->kind == ENTRY_LINK && lies_within(entry->path, "/var") && rest && *rest == '/')
            return text_format("%s%s", entry->content, rest);
    }
    return NULL;
}

/* What the user gave with --ro goes first. */
static bool is_covered(const struct plan *plan, const char *folder)
{
    for (size_t i = 0; i < plan->mount_count; i++)
        if (lies_within(folder, plan->mounts[i].target))
            return true;
    return false;
}

static int plan_layer(const struct space *space, const char *layer, const char *folder,
                      struct plan *plan)
{
    int store = space->store->dir;
    scoped_free char *upper = text_format("%s/upper", layer), *work = text_format("%s/work", layer);
    struct planned_mount mount = {
        .kind = MOUNT_BIND, .target = (char *)folder, .source = upper, .writable = true};
    if (faccessat(store, work, F_OK, 0) < 0)
        return plan_source(plan, store, mount);

    if (!plan->owned_image)
        plan->owned_image = image_open_as_owned(space);
    scoped_free char *lower = text_format(
        "%s%s", plan->owned_image > 0 ? FD_PATH(plan->owned_image) : plan->image.source, folder);
    mount.kind = MOUNT_LAYERED;
    mount.source = lower;
    mount.layer = (char *)layer;
    mount.never_synced = space->spec.throwaway;
    return plan_source(plan, store, mount);
}

int rootfs_plan_layers(const struct space *space, const char *files, struct plan *plan)
{
    json_auto_t *folders = layers_wanted(space);
    for (size_t i = 0; i < json_array_size(folders) && i < MOST_WRITABLE_FOLDERS; i++) {
        const char *folder = json_string_value(json_array_get(folders, i));
        char name[LAYER_PATH_SIZE];
        layer_path(folder, name);
        scoped_free char *layer = text_format("%s/%s", files, name);
        if (faccessat(space->store->dir, layer, F_OK, 0) == 0 && !is_covered(plan, folder) &&
            plan_layer(space, layer, folder, plan) < 0)
            return fail_errno(ERR_SPACE_DAMAGED, "cannot find the space's %s, in its %s", folder,
                              name);
    }
    return 0;
}
