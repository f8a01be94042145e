#include "runtime/client/space/ro_mounts.h"

#include <limits.h>

#include "policy/labels.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/secrets/secrets.h"
#include "runtime/sandbox/rootfs/plan.h"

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

char *mount_host_part(const char *option)
{
    /* A host path may hold a colon itself. */
    const char *colon = access(option, F_OK) == 0 ? NULL : strrchr(option, ':');
    return colon ? text_format("%.*s", (int)(colon - option), option) : text_copy(option);
}

int mount_read(const char *option, const char *text, struct space_spec *spec,
               struct ro_mount *mount)
{
    scoped_free char *host = mount_host_part(text);
    const char *place = text[strlen(host)] ? text + strlen(host) + 1 : NULL;
    const char *source = spec_hold(spec, realpath(host, NULL));
    if (!source) {
        error_set_errno(ERR_INVALID_MOUNT, "%s %s", option, host);
        return fail_hint("Name a folder or file that exists on this machine: %s HOSTPATH[:PATH]",
                         option);
    }
    const char *in_home = place ? text_after(place, "~/") : NULL;
    if (place && *place != '/' && !in_home)
        return fail(ERR_INVALID_MOUNT,
                    "%s %s: the place inside must be an absolute path, or start with ~/", option,
                    text);
    scoped_free char *whole = in_home ? text_format(SPACE_HOME "/%s", in_home) : NULL;
    const char *target = spec_hold(spec, absolute(whole ?: place ?: host));
    if (strlen(target) >= 1024 || !utf8_valid(source, strlen(source)) ||
        !utf8_valid(target, strlen(target)))
        return fail(ERR_INVALID_MOUNT,
                    "%s %s: paths must be UTF-8, and the place inside under 1024 bytes", option,
                    text);
    *mount = (struct ro_mount){source, target};
    return 0;
}

static int add_mount(const struct store *store, const json_t *secret_paths, const char *text,
                     struct space_spec *spec)
{
    struct ro_mount mount;
    if (mount_read("--ro", text, spec, &mount) < 0 ||
        rootfs_check_source("--ro", store, secret_paths, mount.source) < 0 ||
        plan_check_target("--ro", label_get(spec->labels, "id"), mount.target) < 0)
        return -1;
    spec->ro[spec->ro_count++] = mount;
    return 0;
}

int ro_mounts_set(const struct store *store, const char *const *texts, size_t count,
                  struct space_spec *spec)
{
    if (count == 0)
        return 0;
    if (count > RO_MOUNT_LIMIT)
        return fail(ERR_INVALID_MOUNT, "a space takes up to %d --ro options", RO_MOUNT_LIMIT);
    json_auto_t *secret_paths = network_secret_paths(&spec->network);
    spec->ro = spec_hold(spec, allocate(count, sizeof *spec->ro));
    for (size_t i = 0; i < count; i++)
        if (add_mount(store, secret_paths, texts[i], spec) < 0)
            return -1;
    return 0;
}

char *find_on_host(const char *command)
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

static bool is_near_home(const char *folder, const char *home)
{
    scoped_free char *above = folder_of(folder);
    return lies_within(home, folder) || text_equal(above, home) || text_equal(above, "/");
}

static char *resolved(const char *path)
{
    return realpath(path, NULL) ?: path_clean(path);
}

/* Also by their real names: /home may be a link, and ~/.local one to a larger disk. */
bool holds_credentials(const char *folder)
{
    scoped_free char *home = path_clean(getenv("HOME") ? getenv("HOME") : "/");
    scoped_free char *local = text_format("%s/.local", home);
    scoped_free char *real = resolved(folder), *real_home = resolved(home),
                     *real_local = resolved(local);
    return is_near_home(folder, home) || is_near_home(real, real_home) ||
           text_equal(real, real_local);
}

char *toolchain_of(const char *file)
{
    scoped_free char *folder = folder_of(file);
    scoped_free char *prefix = folder_of(folder);
    scoped_free char *libraries = text_format("%s/lib", prefix);
    bool is_one = text_equal(strrchr(folder, '/'), "/bin") && access(libraries, F_OK) == 0;
    return is_one && !holds_credentials(prefix) ? pointer_take(&prefix) : NULL;
}

char *package_of(const char *file)
{
    const char *modules = strstr(file, "/node_modules/");
    if (modules)
        return text_format("%.*s/node_modules", (int)(modules - file), file);
    scoped_free char *folder = folder_of(file);
    return toolchain_of(file)
               ?: holds_credentials(folder) ? text_copy(file)
                                            : pointer_take(&folder);
}

char *follow_link(const char *path)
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
