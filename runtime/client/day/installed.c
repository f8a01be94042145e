#include "runtime/client/day/installed.h"

#include <glob.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/process.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/profiles.h"
#include "runtime/client/space/ro_mounts.h"
#include "runtime/sandbox/rootfs/plan.h"

#define LINK_LIMIT 16
#define MANAGER_PATIENCE_MS 10000

/* Where installers put a program that a shell's PATH may lack. The last match is the newest. */
static const char *const usual_folders[] = {
    "~/.local/bin",
    "~/.claude/local",
    "~/.opencode/bin",
    "~/.bun/bin",
    "~/.npm-global/bin",
    "~/.volta/bin",
    "~/.local/share/pnpm",
    "~/.nvm/versions/node/*/bin",
    "/home/linuxbrew/.linuxbrew/bin",
};

/* A version manager's stand-in picks the real program from settings that a space does not see. */
static const char *const managers[][2] = {
    {"/.volta/bin/", "volta"},
    {"/mise/shims/", "mise"},
    {"/.asdf/shims/", "asdf"},
    {"/.nodenv/shims/", "nodenv"},
};

/* Of a toolchain's prefix. Not etc, where npm keeps its tokens, nor var. */
static const char *const prefix_parts[] = {"bin",   "lib",     "lib64", "libexec",
                                           "share", "include", "opt",   "Cellar"};

/* G1: a link in the project is the agent's to point at any folder, which would then be shown. */
static bool is_usable(const char *path, const char *top)
{
    struct stat found;
    return *path == '/' && stat(path, &found) == 0 && S_ISREG(found.st_mode) &&
           access(path, X_OK) == 0 && profile_check_outside("the program", path, top) == 0;
}

static char *search_path(const char *name, const char *top)
{
    scoped_free char *path = text_copy(getenv("PATH") ?: "");
    for (char *rest = path, *entry; (entry = strsep(&rest, ":"));) {
        scoped_free char *candidate = text_format("%s/%s", entry, name);
        if (*entry && is_usable(candidate, top))
            return path_clean(candidate);
    }
    return NULL;
}

static char *search_usual_folders(const char *name, const char *top)
{
    for (size_t i = 0; i < COUNT(usual_folders); i++) {
        scoped(globfree) glob_t found = {0};
        scoped_free char *pattern = text_format("%s/%s", usual_folders[i], name);
        const char *newest = NULL;
        glob(pattern, GLOB_TILDE | GLOB_NOSORT, NULL, &found);
        for (size_t j = 0; j < found.gl_pathc; j++)
            if (is_usable(found.gl_pathv[j], top) &&
                (!newest || strverscmp(found.gl_pathv[j], newest) > 0))
                newest = found.gl_pathv[j];
        if (newest)
            return path_clean(newest);
    }
    return NULL;
}

static char *search(const char *name, const char *top)
{
    return search_path(name, top) ?: search_usual_folders(name, top);
}

/* Asked in the home, since a manager would run what the project's own settings tell it to. */
static char *ask_manager(const char *manager, const char *name, const char *top)
{
    scoped_free char *program = search(manager, top);
    scoped(process_clear) struct process asked = {0};
    struct program call = {.argv = (const char *const[]){program, "which", name, NULL},
                           .directory = getenv("HOME") ?: "/",
                           .timeout_ms = MANAGER_PATIENCE_MS};
    if (!program || process_run(&call, &asked) != 0)
        return NULL;
    asked.out.text[strcspn(asked.out.text, "\n")] = '\0';
    return is_usable(asked.out.text, top) ? path_clean(asked.out.text) : NULL;
}

static char *find_program(const char *name, const char *top)
{
    scoped_free char *found = search(name, top);
    for (size_t i = 0; found && i < COUNT(managers); i++)
        if (strstr(found, managers[i][0]))
            return ask_manager(managers[i][1], name, top);
    return pointer_take(&found);
}

static bool is_shown(const json_t *shown, const char *path)
{
    for (size_t i = 0; i < json_array_size(shown); i++)
        if (lies_within(path, json_string_value(json_array_get(shown, i))))
            return true;
    return system_holds(path);
}

static void show(json_t *shown, const char *path)
{
    if (!is_shown(shown, path) && access(path, F_OK) == 0)
        json_array_append_new(shown, json_string_nocheck(path));
}

static bool show_toolchain(json_t *shown, const char *file)
{
    scoped_free char *prefix = toolchain_of(file);
    for (size_t i = 0; prefix && i < COUNT(prefix_parts); i++) {
        scoped_free char *part = text_format("%s/%s", prefix, prefix_parts[i]);
        show(shown, part);
    }
    return prefix != NULL;
}

static bool is_script(const char *path)
{
    char start[2];
    scoped_fd file = open(path, O_RDONLY | O_CLOEXEC);
    return read(file, start, sizeof start) == sizeof start && memcmp(start, "#!", 2) == 0;
}

static bool holds(const char *folder, const char *name)
{
    scoped_free char *path = text_format("%s/%s", folder, name);
    return access(path, F_OK) == 0;
}

/* A folder such as ~/.local/bin holds the user's own scripts too, so it is never shown whole. */
static void show_package(json_t *shown, const char *real)
{
    scoped_free char *package = package_of(real);
    /* An installer's script starts the package beside it. pnpm's is in global/. */
    bool needs_more = strstr(real, "/node_modules/") || holds(package, "node_modules") ||
                      holds(package, "global");
    show(shown, needs_more ? package : real);
}

/* Gives the path by which the space runs it. */
static char *show_program(json_t *shown, const char *found)
{
    char *real = realpath(found, NULL) ?: text_copy(found);
    scoped_free char *hop = text_copy(found);
    for (int links = 0; hop && links < LINK_LIMIT; links++) {
        if (!is_shown(shown, hop) && !strstr(hop, "/node_modules/"))
            show_toolchain(shown, hop);
        scoped_free char *last = hop;
        hop = follow_link(last);
    }
    if (strstr(real, "/node_modules/") || !show_toolchain(shown, real))
        show_package(shown, real);
    return real;
}

/* That of the agent's own toolchain, or else the user's usual one. */
static char *find_node(const char *agent, const char *top)
{
    scoped_free char *beside = text_format("%.*s/node", (int)(strrchr(agent, '/') - agent), agent);
    return is_usable(beside, top) && !strstr(agent, "/.bun/") ? pointer_take(&beside)
                                                              : find_program("node", top);
}

json_t *agent_find_installed(const struct agent_verb *agent, const char *top)
{
    scoped_free char *found = find_program(agent->name, top);
    if (!found) {
        error_set(ERR_COMMAND_NOT_FOUND, "%s is not installed on this machine, outside the project",
                  agent->name);
        error_set_hint("Put it on your PATH, or install it: npm install -g %s", agent->package);
        return NULL;
    }
    json_t *shown = json_array();
    scoped_free char *program = show_program(shown, found);
    scoped_free char *node = is_script(program) ? find_node(found, top) : NULL;
    scoped_free char *runtime = node ? show_program(shown, node) : NULL;
    return json_pack("{s:o, s:o*, s:o}", "program", json_string_nocheck(program), "runtime",
                     runtime && !system_holds(runtime) ? json_string_nocheck(runtime) : NULL,
                     "shown", shown);
}
