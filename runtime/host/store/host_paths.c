#include "runtime/host/store/host_paths.h"

#include <limits.h>
#include <pwd.h>
#include <sys/stat.h>

#include "policy/plan.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define LINK_LIMIT 40 /* the kernel's */

const char *home_path(void)
{
    const char *home = getenv("HOME");
    if (home && *home)
        return home;
    const struct passwd *account = getpwuid(geteuid());
    return account ? account->pw_dir : NULL;
}

/* A relative one would be found in the current folder, which is likely a project. */
char *profiles_folder(void)
{
    const char *config = getenv("XDG_CONFIG_HOME");
    if (config && *config == '/')
        return text_format("%s/spacerun/profiles", config);
    const char *home = home_path();
    if (home && *home == '/')
        return text_format("%s/.config/spacerun/profiles", home);
    error_set(ERR_INVALID_PROFILE, "there is no home folder to keep profiles in");
    error_set_hint("Set XDG_CONFIG_HOME to the absolute path of a folder of your own.");
    return NULL;
}

static bool walk_meets(const char *path, const char *folder, bool only_links)
{
    scoped_free char *here = text_copy("/"), *ahead = text_copy(path);
    int links = 0;
    for (char *rest = ahead; rest;) {
        scoped_free char *joined = text_format("%s/%s", here, strsep(&rest, "/"));
        scoped_free char *next = path_clean(joined);
        char link[PATH_MAX] = "";
        bool is_link = readlink(next, link, sizeof link - 1) >= 0;
        if ((is_link || !only_links) && lies_within(next, folder) && !text_equal(next, folder))
            return true;
        if (!is_link) {
            free(here);
            here = pointer_take(&next);
            continue;
        }
        if (++links > LINK_LIMIT)
            return true;
        if (*link == '/')
            here[1] = '\0';
        scoped_free char *walked = ahead;
        rest = ahead = text_format("%s/%s", link, rest ?: "");
    }
    return false;
}

bool path_leads_through(const char *path, const char *folder)
{
    return walk_meets(path, folder, false);
}

bool path_follows_link_in(const char *path, const char *folder)
{
    return walk_meets(path, folder, true);
}

int make_path(const char *path)
{
    scoped_free char *partial = text_format("%s/", path);
    for (char *slash = partial; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        if (access(partial, F_OK) < 0 && mkdir(partial, 0700) < 0 && errno != EEXIST)
            return -1;
        *slash = '/';
    }
    return 0;
}
