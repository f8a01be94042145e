#include "runtime/client/code/keys.h"

#include <sys/stat.h>

#include "policy/plan.h"
#include "runtime/base/io.h"
#include "runtime/client/code/objects.h"
#include "runtime/host/secrets/secrets.h"

static struct paths key_files(const struct checkout *checkout)
{
    json_auto_t *paths = network_secret_paths(&checkout->space->spec.network);
    struct paths files = {0};
    for (size_t i = 0; i < json_array_size(paths); i++)
        if (json_is_string(json_array_get(paths, i)))
            paths_add(&files, json_string_value(json_array_get(paths, i)));
    return files;
}

/* NULL for a file outside the project. */
static const char *name_in_project(const struct checkout *checkout, const char *path)
{
    const char *rest = lies_within(path, checkout->top) ? path + strlen(checkout->top) : NULL;
    return rest ? rest + (*rest == '/') : NULL;
}

static int refuse(const char *path, const char *hint)
{
    error_set(ERR_INVALID_GRANT, "%s holds a grant's key, and would go into the space", path);
    return fail_hint("%s", hint);
}

int keys_check_commits(const struct checkout *checkout, const struct repo *repo,
                       const char *const *commits, size_t count)
{
    scoped_paths keys = key_files(checkout);
    for_each_path (path, &keys) {
        const char *name = name_in_project(checkout, path);
        for (size_t i = 0; name && i < count; i++) {
            scoped_free char *file = text_format("%s:%s", commits[i], name);
            if (*commits[i] && git_resolve(repo, file, (object_id){0}))
                return refuse(path,
                              "Keep the key outside the project, or untracked and in .gitignore.");
        }
    }
    return 0;
}

/* By content, so that a key which has been replaced since it was committed stops nothing. */
int keys_check_history(const struct checkout *checkout, const struct repo *repo, bool partial,
                       const char *tip)
{
    scoped_paths keys = key_files(checkout);
    for_each_path (path, &keys) {
        const char *name = name_in_project(checkout, path);
        object_id key;
        if (!name || access(path, R_OK) < 0)
            continue;
        if (git_id(&checkout->repo, ARGS("hash-object", "--no-filters", "--", path), key) < 0)
            return -1;
        /* A search by name would need the trees that a partial clone lacks. */
        scoped_free char *pattern = text_format(":(literal)%s", name);
        scoped_free char *versions = objects_list(
            checkout, repo, partial, ARGS("--full-history", tip, "--", partial ? "" : pattern));
        if (!versions)
            return -1;
        if (!strstr(versions, key))
            continue;
        error_set(ERR_INVALID_GRANT,
                  "%s holds a grant's key, and would go into the space with the history", path);
        return fail_hint("An earlier commit has this key. Replace it with a new one.");
    }
    return 0;
}

int keys_check_files(const struct checkout *checkout, const struct paths *files)
{
    scoped_paths keys = key_files(checkout);
    scoped_fd top = open_dir_at(AT_FDCWD, checkout->top);
    for_each_path (path, &keys) {
        struct stat key, file;
        if (stat(path, &key) < 0)
            continue;
        for_each_path (name, files)
            if (fstatat(top, name, &file, AT_SYMLINK_NOFOLLOW) == 0 && file.st_dev == key.st_dev &&
                file.st_ino == key.st_ino)
                return refuse(path, "Keep the key outside what --include names.");
    }
    return 0;
}
