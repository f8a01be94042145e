#include "runtime/client/space/surroundings.h"

#include <sys/statvfs.h>

#include "policy/certificates.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/secrets/secrets.h"

void authorities_choose(struct space_spec *spec)
{
    char **paths = spec_hold(spec, allocate(COUNT(authority_variables) + 1, sizeof *paths));
    size_t count = 0;
    for (const char *const *bundle = system_bundles; *bundle && count == 0; bundle++)
        if (access(*bundle, R_OK) == 0)
            paths[count++] = spec_text(spec, *bundle);
    for (const char *const *name = authority_variables; *name; name++) {
        const char *given = getenv(*name);
        if (!given || !*given)
            continue;
        scoped_fd file = certificates_open(given);
        scoped_free char *path = file < 0 ? NULL : realpath(given, NULL);
        if (!path)
            notice("the space will not trust the authorities in %s (%s): %m", given, *name);
        else if (!utf8_valid(path, strlen(path)))
            notice("the space will not trust the authorities in %s: its path is not UTF-8", *name);
        else
            paths[count++] = spec_text(spec, path);
    }
    spec->authorities = count > 0 ? paths : NULL;
}

char *noexec_advice(const struct store *store)
{
    struct statvfs system;
    if (fstatvfs(store->dir, &system) < 0 || !(system.f_flag & ST_NOEXEC))
        return NULL;
    return text_format("The state folder %s is on a noexec mount, so a program that is built or "
                       "installed in a space fails with \"Permission denied\". Set SPACERUN_HOME "
                       "to a folder on another mount, or build in the space's /tmp.",
                       store->path);
}
