#include "runtime/client/space/ro_mounts.h"

#include <limits.h>

#include "policy/labels.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/sandbox/rootfs/plan.h"
#include "runtime/supervisor/egress/egress.h"

#define RO_MOUNT_LIMIT 128
#define LINK_LIMIT 16

static char *absolute(const char *path)
{
    scoped_free char *here = *path == '/' ? NULL : getcwd(NULL, 0);
    scoped_free char *whole = text_format("%s/%s", here ? here : "", path);
    return path_clean(whole);
}

static char *folder_of(const char *path)
{
    scoped_free char *above = text_format("%s/..", path);
    return path_clean(above);
}

static json_t *parse(const struct store *store, const json_t *record, const json_t *secret_paths,
                     const char *option)
{
    scoped_free char *host = text_copy(option);
    /* A host path may hold a colon itself. */
    char *colon = access(option, F_OK) == 0 ? NULL : strrchr(host, ':');
    if (colon)
        *colon = '\0';
    scoped_free char *source = realpath(host, NULL);
    if (!source) {
        error_set_errno(ERR_INVALID_MOUNT, "--ro %s", host);
        error_set_hint("Name a folder or file that exists on this machine: --ro HOSTPATH[:PATH]");
        return NULL;
    }
    if (colon && colon[1] != '/') {
        error_set(ERR_INVALID_MOUNT, "--ro %s: the place inside must be an absolute path", option);
        return NULL;
    }
    scoped_free char *target = absolute(colon ? colon + 1 : host);
    if (rootfs_check_source(store, secret_paths, source) < 0 ||
        plan_check_target(label_get(json_object_get(record, "labels"), "id"), target) < 0)
        return NULL;
    json_t *given =
        strlen(target) < 1024 ? json_pack("{s:s, s:s}", "source", source, "target", target) : NULL;
    if (!given)
        error_set(ERR_INVALID_MOUNT,
                  "--ro %s: paths must be UTF-8, and the place inside under 1024 bytes", option);
    return given;
}

static bool shows_folder(const json_t *mounts, const char *folder)
{
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *target =
            json_string_value(json_object_get(json_array_get(mounts, i), "target"));
        scoped_free char *above = folder_of(target);
        if (lies_within(folder, target) || text_equal(folder, above))
            return true;
    }
    return false;
}

/* A tool that the caller finds by name should be found by name inside too. */
static void add_path(json_t *record)
{
    scoped_free char *path = text_copy(getenv("PATH") ? getenv("PATH") : "");
    for (char *rest = path, *entry; (entry = strsep(&rest, ":"));) {
        scoped_free char *folder = path_clean(entry);
        if (*entry != '/' || system_holds(folder) ||
            !shows_folder(json_object_get(record, "ro"), folder))
            continue;
        const char *so_far = json_string_value(json_object_get(record, "roPath"));
        json_object_set_new(
            record, "roPath",
            json_sprintf("%s%s%s", so_far ? so_far : "", so_far ? ":" : "", folder));
    }
}

int ro_mounts_from_options(const struct store *store, const struct args *args, json_t *record)
{
    json_t *mounts = json_array();
    json_object_set_new(record, "ro", mounts);
    if (args_count(args, "ro") == 0)
        return 0;
    if (args_count(args, "ro") > RO_MOUNT_LIMIT)
        return fail(ERR_INVALID_MOUNT, "a space takes up to %d --ro options", RO_MOUNT_LIMIT);
    json_auto_t *secret_paths = network_secret_paths(json_object_get(record, "network"));
    for (size_t i = 0; i < args_count(args, "ro"); i++)
        if (json_array_append_new(
                mounts, parse(store, record, secret_paths, args_value_at(args, "ro", i))) < 0)
            return -1;
    add_path(record);
    return 0;
}

static char *find_on_host(const char *command)
{
    if (strchr(command, '/'))
        return *command == '/' && access(command, X_OK) == 0 ? path_clean(command) : NULL;
    scoped_free char *path = text_copy(getenv("PATH") ? getenv("PATH") : "");
    for (char *rest = path, *entry; (entry = strsep(&rest, ":"));) {
        scoped_free char *candidate = text_format("%s/%s", entry, command);
        if (*entry == '/' && access(candidate, X_OK) == 0)
            return path_clean(candidate);
    }
    return NULL;
}

/* The home folder, what holds it, and its children such as ~/.local and ~/.cargo hold credentials.
 */
static bool is_too_wide(const char *folder)
{
    scoped_free char *home = path_clean(getenv("HOME") ? getenv("HOME") : "/");
    scoped_free char *above = folder_of(folder);
    return lies_within(home, folder) || text_equal(above, home) || text_equal(above, "/");
}

/* The least that lets the program run: its node_modules, its toolchain, its folder, or itself. */
static char *package_of(const char *file)
{
    const char *modules = strstr(file, "/node_modules/");
    if (modules)
        return text_format("%.*s/node_modules", (int)(modules - file), file);
    scoped_free char *folder = folder_of(file);
    scoped_free char *prefix = folder_of(folder);
    scoped_free char *libraries = text_format("%s/lib", prefix);
    if (text_equal(strrchr(folder, '/'), "/bin") && access(libraries, F_OK) == 0 &&
        !is_too_wide(prefix))
        return pointer_take(&prefix);
    return is_too_wide(folder) ? text_copy(file) : pointer_take(&folder);
}

static char *follow_link(const char *path)
{
    char link[PATH_MAX] = "";
    if (readlink(path, link, sizeof link - 1) < 0)
        return NULL;
    scoped_free char *next = *link == '/' ? text_copy(link) : text_format("%s/../%s", path, link);
    return path_clean(next);
}

void ro_mounts_suggest(const char *command)
{
    char options[600] = "";
    scoped_free char *found = find_on_host(command);
    scoped_free char *hop = found ? text_copy(found) : NULL;
    scoped_free char *package = NULL;
    for (int links = 0; hop && links < LINK_LIMIT; links++) {
        if (!system_holds(hop) && !(package && lies_within(hop, package))) {
            free(package);
            package = package_of(hop);
            scoped_free char *word = text_shell_word(package);
            size_t used = strlen(options);
            text_put(options + used, sizeof options - used, " --ro %s", word);
        }
        scoped_free char *last = hop;
        hop = follow_link(last);
    }
    if (*options && !last_error()->hint[0])
        error_set_hint("The host has it at %s, which a space does not see. Add:%s", found, options);
}
