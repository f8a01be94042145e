/* Finding the state folder, and its format version. */
#include "runtime/host/store/store.h"

#include <limits.h>
#include <sys/stat.h>

#include "policy/labels.h"
#include "policy/plan.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/store/host_paths.h"
#include "runtime/host/store/spec_json.h"

static const char *setting(const char *name)
{
    const char *value = getenv(name);
    return value && *value ? value : NULL;
}

static char *configured_path(void)
{
    const char *data = setting("XDG_DATA_HOME");
    if (setting("SPACERUN_HOME"))
        return text_copy(setting("SPACERUN_HOME"));
    if (data && *data == '/')
        return text_format("%s/spacerun", data);
    const char *home = home_path();
    if (home)
        return text_format("%s/.local/share/spacerun", home);
    error_set(ERR_STORE_UNUSABLE, "there is no home folder to keep spaces in");
    error_set_hint("Set SPACERUN_HOME to a folder of your own.");
    return NULL;
}

/* realpath(), for a path whose last parts may not exist yet. */
static char *resolve(const char *path)
{
    scoped_free char *known = text_format("%s%s", *path == '/' ? "" : "./", path);
    scoped_free char *whole = text_copy(known);
    for (;;) {
        scoped_free char *real = realpath(*known ? known : "/", NULL);
        char *slash = strrchr(known, '/');
        if (real) {
            scoped_free char *joined = text_format("%s%s", real, whole + strlen(known));
            return path_clean(joined);
        }
        if (errno != ENOENT || !slash)
            return NULL;
        *slash = '\0';
    }
}

static int unusable(const char *path)
{
    error_set_errno(ERR_STORE_UNUSABLE, "cannot use the state folder %s", path);
    return last_error()->hint[0] ? -1 : fail_hint("Set SPACERUN_HOME to a folder of your own.");
}

int store_locate(struct store *store, const char *owner)
{
    *store = (struct store)STORE_INIT;
    owner = owner ? owner : setting("SPACERUN_OWNER");
    owner = owner ? owner : "default";
    if (label_check_owner(owner) < 0)
        return -1;
    text_put(store->owner, sizeof store->owner, "%s", owner);
    scoped_free char *path = configured_path();
    if (!path)
        return -1;
    store->path = resolve(path);
    return store->path ? 0 : unusable(path);
}

static int check_format(const struct store *store)
{
    char current[16], *end;
    text_put(current, sizeof current, "%d\n", STORE_FORMAT);
    scoped_free char *text = read_file_at(store->dir, "format", 64, NULL);
    if (!text && errno == ENOENT)
        return replace_file_at(store->dir, "format", current, strlen(current), true);
    if (text_equal(text, current))
        return 0;
    if (text && strtol(text, &end, 10) > STORE_FORMAT) {
        error_set(ERR_STORE_FORMAT_NEWER,
                  "%s was written by a newer spacerun (format %.*s; this one knows %d)",
                  store->path, (int)(end - text), text, STORE_FORMAT);
        return fail_hint(
            "Upgrade spacerun, or set SPACERUN_HOME to another folder. Nothing was changed.");
    }
    error_set(ERR_STORE_DAMAGED, "%s/format does not hold a format version", store->path);
    return fail_hint("If this version of spacerun made the folder, write %d into that file.",
                     STORE_FORMAT);
}

int store_open(struct store *store, const char *owner)
{
    struct stat folder;
    if (store_locate(store, owner) < 0)
        return -1;
    store->dir = open_dir_at(AT_FDCWD, store->path);
    if (store->dir < 0 && errno == ENOENT && make_path(store->path) == 0)
        store->dir = open_dir_at(AT_FDCWD, store->path);
    if (store->dir < 0 || fstat(store->dir, &folder) < 0)
        return unusable(store->path);
    /* Whoever can write a record decides what a space may see, and so must be the caller. */
    if (folder.st_uid != geteuid()) {
        error_set(ERR_STORE_UNUSABLE, "the state folder %s belongs to another user", store->path);
        return fail_hint("Set SPACERUN_HOME to a folder of your own. Under sudo, use `sudo -H`.");
    }
    if ((folder.st_mode & 077) && fchmod(store->dir, 0700) < 0)
        return unusable(store->path);
    return check_format(store);
}

void store_close(struct store *store)
{
    fd_close(&store->dir);
    free(pointer_take(&store->path));
}

int store_folder(const struct store *store, const char *name)
{
    int folder = open_dir_at(store->dir, name);
    if (folder < 0 && errno == ENOENT && (mkdirat(store->dir, name, 0700) == 0 || errno == EEXIST))
        folder = open_dir_at(store->dir, name);
    return folder >= 0 ? folder
                       : fail_errno(ERR_STORE_UNUSABLE, "cannot open %s/%s", store->path, name);
}
