/*
 * G1: PHP loads no extension without its settings, and those may hold passwords and licence keys.
 * So a space gets the lines that are named here, and never the files.
 */
#include <ctype.h>
#include <glob.h>
#include <stdio.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/sandbox/rootfs/plan.h"

#define INI_LIMIT (1 << 20)

static const char *const php_settings[] = {
    "extension", "zend_extension", "extension_dir", "include_path", "memory_limit", "date.timezone",
};

static void copy_settings(const char *path, FILE *out)
{
    scoped_free char *text = read_public_file(path, INI_LIMIT);
    for (const char *line = text; line; line = strchr(line, '\n')) {
        while (isspace((unsigned char)*line))
            line++;
        for (size_t i = 0; *line != ';' && i < COUNT(php_settings); i++) {
            const char *after = text_after(line, php_settings[i]);
            if (after && after[strspn(after, " \t")] == '=')
                fprintf(out, "%.*s\n", (int)strcspn(line, ";\n"), line);
        }
    }
}

/* One file at `target`, for all that match. */
static void plan_settings(const struct space_spec *spec, struct plan *plan, const char *pattern,
                          const char *target)
{
    scoped(globfree) glob_t files = {0};
    if (ro_meets(spec, target) || glob(pattern, 0, NULL, &files) != 0)
        return;
    scoped_free char *text = NULL;
    size_t length;
    FILE *out = open_memstream(&text, &length);
    for (size_t i = 0; out && i < files.gl_pathc; i++)
        copy_settings(files.gl_pathv[i], out);
    if (out && fclose(out) == 0)
        plan_entry(plan, ENTRY_FILE, target, text);
}

static void plan_install(const struct space_spec *spec, struct plan *plan, const char *above,
                         const char *folder)
{
    scoped_free char *main_file = text_format("%s/php.ini", above);
    scoped_free char *others = text_format("%s/%s/*.ini", above, folder);
    scoped_free char *joined = text_format("%s/%s/host.ini", above, folder);
    plan_settings(spec, plan, main_file, main_file);
    plan_settings(spec, plan, others, joined);
}

void rootfs_plan_php(const struct space_spec *spec, struct plan *plan)
{
    scoped(globfree) glob_t debian = {0};
    glob("/etc/php/[0-9]*/cli", 0, NULL, &debian);
    for (size_t i = 0; i < debian.gl_pathc; i++)
        plan_install(spec, plan, debian.gl_pathv[i], "conf.d");
    plan_install(spec, plan, "/etc/php", "conf.d"); /* Arch */
    plan_install(spec, plan, "/etc", "php.d");      /* Fedora */
}
