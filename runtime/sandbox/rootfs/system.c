/* G1: the list of everything that a space sees of the host's system. */
#include <fnmatch.h>
#include <glob.h>
#include <limits.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/sandbox/rootfs/plan.h"

#define COPY_LIMIT 16384

static const char *const system_folders[] = {
    "/usr",   "/bin",    "/sbin",      "/lib",         "/lib32",
    "/lib64", "/libx32", "/nix/store", "/var/lib/ghc", "/var/lib/texmf",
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
    "/etc/timezone",
    "/etc/shells",
    "/etc/locale.alias",
    "/etc/debian_version",
    "/etc/lsb-release",
    "/etc/redhat-release",
    "/etc/papersize",
    "/etc/paperspecs",
    "/etc/terminfo",
    "/etc/X11/rgb.txt",
    "/etc/xml",
    "/etc/dpkg/origins",
    "/etc/OpenCL/vendors",
    /* toolchains */
    "/etc/maven/m2.conf",
    "/etc/maven/logging",
    "/etc/chromium.d",
    "/etc/R",
    "/etc/ld.so.conf",
    "/etc/ld.so.conf.d",
    "/etc/matplotlibrc",
    "/etc/fpc.cfg",
    "/etc/gnucobol",
    "/etc/ocamlfind.conf",
    "/etc/ocamlfind.conf.d",
    "/etc/ldc2.conf",
    "/etc/clang",
    "/etc/dotnet/install_location",
    "/etc/mono/config",
    "/etc/octave.conf",
    "/etc/perl/XML",
    "/etc/texmf",
    "/etc/ghostscript",
    "/etc/asciidoc",
    "/etc/libreoffice/registry",
    "/etc/libreoffice/sofficerc",
    "/etc/vim/vimrc",
    "/etc/vimrc",
    "/etc/nanorc",
    "/etc/emacs/site-start.d",
};

static const char *const etc_patterns[] = {
    "java",
    "java-*-openjdk",
    "ld-musl-*.path",
    "ImageMagick-*/colors.xml",
    "ImageMagick-*/delegates.xml",
    "ImageMagick-*/type.xml",
    "ImageMagick-*/type-ghostscript.xml",
};

bool system_holds(const char *path)
{
    for (size_t i = 0; i < COUNT(system_folders); i++)
        if (lies_within(path, system_folders[i]))
            return true;
    return false;
}

bool space_reaches(const struct space_spec *spec, const char *path)
{
    scoped_free char *folder = text_copy(path);
    struct stat found;
    for (char *slash; spec->host_id && (slash = strrchr(folder, '/')) != folder;) {
        *slash = '\0';
        if (stat(folder, &found) < 0 || !(found.st_mode & S_IXOTH))
            return false;
    }
    return true;
}

char *read_public_file(const char *path, size_t limit)
{
    struct stat found;
    scoped_fd file = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (fstat(file, &found) < 0 || !S_ISREG(found.st_mode) || !(found.st_mode & S_IROTH) ||
        (size_t)found.st_size > limit)
        return NULL;
    size_t length = (size_t)found.st_size;
    scoped_free char *text = allocate(length + 1, 1);
    return read(file, text, length) == found.st_size && strlen(text) == length ? pointer_take(&text)
                                                                               : NULL;
}

/* A small file costs a start less as a copy than as a mount. */
static bool add_copy(struct plan *plan, const char *path)
{
    scoped_free char *text = read_public_file(path, COPY_LIMIT);
    if (!text)
        return false;
    plan_entry(plan, ENTRY_FILE, path, text);
    plan->entries[plan->entry_count - 1].is_copy = true;
    return true;
}

/* An --ro of a folder in /etc has its own file of that name, which ours would cover. */
static bool is_given(const struct space_spec *spec, const char *path)
{
    for (size_t i = 0; i < spec->ro_count; i++) {
        const struct ro_mount *given = &spec->ro[i];
        if (!text_after(given->target, "/etc/") || !lies_within(path, given->target))
            continue;
        scoped_free char *own = text_format("%s%s", given->source, path + strlen(given->target));
        if (access(own, F_OK) == 0)
            return true;
    }
    return false;
}

/* LibreOffice's settings for LDAP go among the rest of its registry, and hold a password. */
static bool holds_password(const char *path)
{
    scoped(globfree) glob_t found = {0};
    return text_equal(path, "/etc/libreoffice/registry") &&
           glob("/etc/libreoffice/registry/*ldap*.xcd", 0, NULL, &found) == 0;
}

/* One that is missing, out of the space's reach, or a link to nowhere, is left out. */
static void add_host_entry(const struct space_spec *spec, struct plan *plan, const char *path)
{
    struct stat found;
    char real[PATH_MAX];
    if (lstat(path, &found) < 0 || is_given(spec, path) || holds_password(path))
        return;
    bool is_link = S_ISLNK(found.st_mode);
    if ((is_link && !realpath(path, real)) || !space_reaches(spec, is_link ? real : path))
        return;
    if (is_link && system_holds(real))
        plan_entry(plan, ENTRY_LINK, path, real);
    else if (!S_ISREG(found.st_mode) || found.st_size > COPY_LIMIT || !add_copy(plan, path))
        plan_source(plan, AT_FDCWD,
                    (struct planned_mount){.kind = MOUNT_BIND,
                                           .target = (char *)path,
                                           .source = is_link ? real : (char *)path});
}

/* Only the first part of a pattern has wildcards. */
static void add_if_matching(const struct space_spec *spec, struct plan *plan, const char *name,
                            const char *pattern)
{
    char first[NAME_MAX], path[PATH_MAX];
    const char *rest = strchrnul(pattern, '/');
    text_put(first, sizeof first, "%.*s", (int)(rest - pattern), pattern);
    if (fnmatch(first, name, 0) == 0 && text_put(path, sizeof path, "/etc/%s%s", name, rest))
        add_host_entry(spec, plan, path);
}

void rootfs_plan_system(const struct space_spec *spec, struct plan *plan)
{
    for (size_t i = 0; i < COUNT(system_folders); i++)
        add_host_entry(spec, plan, system_folders[i]);
    /* Most entries are absent from any one host, and the listing says so with no call for each. */
    scoped(dir_close) DIR *etc = opendir("/etc");
    for (const struct dirent *entry; etc && (entry = readdir(etc));) {
        const char *name = entry->d_name;
        for (size_t i = 0; i < COUNT(etc_entries); i++)
            if (lies_within(etc_entries[i] + strlen("/etc/"), name))
                add_host_entry(spec, plan, etc_entries[i]);
        for (size_t i = 0; i < COUNT(etc_patterns); i++)
            if (name[0] == etc_patterns[i][0])
                add_if_matching(spec, plan, name, etc_patterns[i]);
    }
    rootfs_plan_php(spec, plan);
}
