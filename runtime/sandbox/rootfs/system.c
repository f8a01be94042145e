/* G1: the list of everything that a space sees of the host's system. */
#include <fnmatch.h>
#include <limits.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/sandbox/rootfs/plan.h"

static const char *const system_folders[] = {
    "/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store",
};

/* Never a whole folder that may hold a key or a password, such as ssl, pki or maven. */
static const char *const etc_entries[] = {
    /* certificates */
    "/etc/ssl/certs",
    "/etc/ssl/cert.pem",
    "/etc/ssl/openssl.cnf",
    "/etc/ssl/ca-bundle.pem",
    "/etc/ca-certificates/extracted",
    "/etc/pki/tls/certs",
    "/etc/pki/tls/cert.pem",
    "/etc/pki/tls/openssl.cnf",
    "/etc/pki/ca-trust",
    "/etc/pki/java",
    "/etc/crypto-policies",
    /* the system's own tables */
    "/etc/alternatives",
    "/etc/ld.so.cache",
    "/etc/localtime",
    "/etc/os-release",
    "/etc/protocols",
    "/etc/services",
    "/etc/mime.types",
    "/etc/fonts",
    "/etc/inputrc",
    "/etc/manpath.config",
    "/etc/man_db.conf",
    "/etc/groff",
    /* toolchains */
    "/etc/maven/m2.conf",
    "/etc/maven/logging",
    "/etc/chromium.d",
    "/etc/R",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
};

static const char *const etc_patterns[] = {"java", "java-*-openjdk", "ld-musl-*.path"};

bool system_holds(const char *path)
{
    for (size_t i = 0; i < COUNT(system_folders); i++)
        if (lies_within(path, system_folders[i]))
            return true;
    return false;
}

/* One that is missing, or a link to nowhere, is left out. */
static void add_host_entry(struct plan *plan, const char *path)
{
    struct stat found;
    char real[PATH_MAX];
    if (lstat(path, &found) < 0)
        return;
    bool is_link = S_ISLNK(found.st_mode);
    if (is_link && !realpath(path, real))
        return;
    if (is_link && system_holds(real))
        plan_entry(plan, ENTRY_LINK, path, real);
    else
        plan_source(plan, AT_FDCWD,
                    (struct planned_mount){.kind = MOUNT_BIND,
                                           .target = (char *)path,
                                           .source = is_link ? real : (char *)path});
}

void rootfs_plan_system(struct plan *plan)
{
    for (size_t i = 0; i < COUNT(system_folders); i++)
        add_host_entry(plan, system_folders[i]);
    for (size_t i = 0; i < COUNT(etc_entries); i++)
        add_host_entry(plan, etc_entries[i]);

    scoped(dir_close) DIR *etc = opendir("/etc");
    for (const struct dirent *entry; etc && (entry = readdir(etc));) {
        for (size_t i = 0; i < COUNT(etc_patterns); i++) {
            char path[NAME_MAX + 8];
            if (entry->d_name[0] == etc_patterns[i][0] &&
                fnmatch(etc_patterns[i], entry->d_name, 0) == 0 &&
                text_put(path, sizeof path, "/etc/%s", entry->d_name))
                add_host_entry(plan, path);
        }
    }
}
