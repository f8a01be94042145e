#include "runtime/client/profiles.h"

#include <sha2.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "policy/rules.h"
#include "runtime/base/io.h"
#include "runtime/base/json.h"
#include "runtime/base/saved_json.h"
#include "runtime/base/saved_text.h"
#include "runtime/client/code/git.h"
#include "runtime/host/store/host_paths.h"

#define NAME_LIMIT 100
#define NAME_CHARACTERS LETTERS DIGITS "._-@"
#define SUFFIX ".json"

static bool is_name(const char *name)
{
    return text_made_of(name, NAME_CHARACTERS, 1, NAME_LIMIT) && !strchr(".-", *name);
}

char *profile_path(const char *name)
{
    if (!is_name(name)) {
        error_set(ERR_INVALID_PROFILE, "'%.200s' cannot be the name of a profile", name);
        error_set_hint("Use up to %d letters, digits and . _ -, beginning with a letter or digit. "
                       "The current project's profile is called `.`",
                       NAME_LIMIT);
        return NULL;
    }
    scoped_free char *folder = profiles_folder();
    return folder ? text_format("%s/%s" SUFFIX, folder, name) : NULL;
}

/* The main work tree where there is one, so that a plain folder keeps its profile at `git init`. */
static char *project_identity(const char *top)
{
    struct stat found;
    scoped_free char *git = text_format("%s/.git", top);
    bool is_linked = stat(git, &found) == 0 && S_ISREG(found.st_mode);
    scoped_free char *named = is_linked ? git_common_dir(top) : text_copy(top);
    char *real = named ? realpath(named, NULL) : NULL;
    if (named && !real)
        error_set_errno(ERR_PROJECT_FOLDER_MISSING, "cannot use %s as a project", top);
    if (real && text_equal(strrchr(real, '/'), "/.git"))
        *strrchr(real, '/') = '\0';
    return real;
}

char *profile_path_of_project(const char *top)
{
    scoped_free char *identity = project_identity(top);
    if (!identity)
        return NULL;
    char digest[SHA256_DIGEST_STRING_LENGTH];
    SHA256Data((const uint8_t *)identity, strlen(identity), digest);
    scoped_free char *name = text_format("%.40s@%.16s", basename(identity), digest);
    for (char *at = name; *at; at++)
        if (!strchr(at == name ? LETTERS DIGITS : NAME_CHARACTERS, *at))
            *at = '_';
    return profile_path(name);
}

char *profile_name(const char *path)
{
    const char *file = basename(path);
    return text_format("%.*s", (int)(strlen(file) - strlen(SUFFIX)), file);
}

static int is_profile(const struct dirent *entry)
{
    scoped_free char *name =
        text_equal(strrchr(entry->d_name, '.'), SUFFIX) ? profile_name(entry->d_name) : NULL;
    return name && is_name(name);
}

json_t *profiles_list(void)
{
    scoped_free char *folder = profiles_folder();
    if (!folder)
        return NULL;
    scoped_free struct dirent **entries = NULL;
    int count = scandir(folder, &entries, is_profile, alphasort);
    if (count < 0 && errno != ENOENT) {
        error_set_errno(ERR_INVALID_PROFILE, "cannot read %s", folder);
        return NULL;
    }
    json_t *profiles = json_array();
    for (int i = 0; i < count; i++) {
        scoped_free struct dirent *entry = entries[i];
        scoped_free char *path = text_format("%s/%s", folder, entry->d_name);
        scoped_free char *name = profile_name(path);
        json_array_append_new(profiles,
                              json_pack("{ss so}", "name", name, "path", json_text(path)));
    }
    return profiles;
}

int profile_require(const char *path)
{
    if (faccessat(AT_FDCWD, path, F_OK, AT_SYMLINK_NOFOLLOW) == 0 || errno != ENOENT)
        return 0;
    scoped_free char *name = profile_name(path);
    error_set(ERR_PROFILE_NOT_FOUND, "there is no profile '%s' (%s)", name, path);
    return fail_hint("`spacerun profile list` shows them, and `spacerun profile save` makes one.");
}

/* The folder itself is the lock, since a profile is replaced by another file. */
static int lock_profiles(void)
{
    scoped_free char *folder = profiles_folder();
    if (!folder)
        return -1;
    scoped_fd dir = make_path(folder) < 0 ? -1 : open_dir_at(AT_FDCWD, folder);
    if (dir >= 0 && TEMP_FAILURE_RETRY(flock(dir, LOCK_EX)) == 0)
        return fd_take(&dir);
    error_set_errno(ERR_STORE_WRITE_FAILED, "cannot keep profiles in %s", folder);
    return fail_hint("Set XDG_CONFIG_HOME to a folder of your own.");
}

/* A profile that is a link, as a manager of dotfiles makes it, stays one. */
static int replace(const char *path, const char *text)
{
    if (strlen(text) > USERFILE_LIMIT)
        return fail(ERR_INVALID_PROFILE, "%s would be larger than the limit of 1 MiB", path);
    scoped_free char *folder = realpath(path, NULL) ?: text_copy(path);
    char *name = strrchr(folder, '/');
    *name++ = '\0';
    scoped_fd dir = open_dir_at(AT_FDCWD, *folder ? folder : "/");
    if (dir < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write %s", path);
    return replace_file_at(dir, name, text, strlen(text), true) < 0 ? fail_context("%s", folder)
                                                                    : 0;
}

int profile_write(const char *path, const char *text)
{
    scoped_fd lock = lock_profiles();
    return lock < 0 ? -1 : replace(path, text);
}

int profile_remove(const char *path)
{
    scoped_fd lock = profile_require(path) < 0 ? -1 : lock_profiles();
    if (lock < 0)
        return -1;
    return unlink(path) < 0 ? fail_errno(ERR_STORE_WRITE_FAILED, "cannot remove %s", path) : 0;
}

static char *read_or_begin(const char *path)
{
    size_t length;
    scoped_free char *bytes = read_file_at(AT_FDCWD, path, USERFILE_LIMIT, &length);
    if (bytes)
        return userfile_decode(path, bytes, length);
    if (errno == ENOENT)
        return text_copy("{\n}\n");
    error_set_errno(ERR_INVALID_FILE, "cannot read %s", path);
    return NULL;
}

int profile_allow(const char *top, const char *destination)
{
    json_auto_t *checked = json_array();
    scoped_free char *path = profile_path_of_project(top);
    if (!path || rules_add(checked, destination, RULES_ALLOW) < 0 ||
        profile_check_outside("the profile", path, top) < 0)
        return -1;
    scoped_fd lock = lock_profiles();
    scoped_free char *before = lock < 0 ? NULL : read_or_begin(path);
    scoped_free char *after =
        before ? userfile_add_to_list(path, before, "allow", destination) : NULL;
    if (!after)
        return -1;
    return text_equal(before, after) ? 0 : replace(path, after);
}

int profile_check_outside(const char *what, const char *path, const char *top)
{
    if (!path_leads_through(path, top))
        return 0;
    error_set(ERR_INVALID_PROFILE,
              "%s %s lies in the project %s, where the agent's work is applied", what, path, top);
    return fail_hint("Keep profiles, and the files that they name, outside the project. "
                     "XDG_CONFIG_HOME moves the profiles' folder.");
}
