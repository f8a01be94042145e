#include "runtime/client/space/login.h"

#include <locale.h>

#include "policy/environment.h"
#include "policy/layout.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/space/ro_mounts.h"
#include "runtime/sandbox/rootfs/plan.h"

#define WORD_CHARACTERS LETTERS DIGITS " +,-./:;<>@_"
#define WORD_LIMIT 200
#define PATH_ENTRIES 256

/* The name inside of something on the host, or NULL. A profile's link, as Nix has, is followed. */
static char *name_inside(const struct space_spec *spec, const char *path)
{
    scoped_free char *clean = path_clean(path);
    scoped_free char *real = *path == '/' ? realpath(path, NULL) : NULL;
    if (!real || !utf8_valid(real, strlen(real)) || !utf8_valid(clean, strlen(clean)))
        return NULL;
    for (size_t i = 0; i < spec->ro_count; i++)
        if (lies_within(clean, spec->ro[i].target))
            return pointer_take(&clean);
    for (size_t i = 0; i < spec->ro_count; i++)
        if (lies_within(real, spec->ro[i].source))
            return text_format("%s%s", spec->ro[i].target, real + strlen(spec->ro[i].source));
    if (spec->image.present || !system_holds(real))
        return NULL;
    return system_holds(clean) ? pointer_take(&clean) : pointer_take(&real);
}

/* A program that is shown alone makes its folder worth searching. */
static char *path_entry_inside(const struct space_spec *spec, const char *entry)
{
    scoped_free char *folder = path_clean(entry);
    for (size_t i = 0; *entry == '/' && !system_holds(folder) && i < spec->ro_count; i++) {
        const char *target = spec->ro[i].target, *name = text_after(target, folder);
        if (lies_within(folder, target) || (name && name == strrchr(target, '/')))
            return utf8_valid(folder, strlen(folder)) ? pointer_take(&folder) : NULL;
    }
    return name_inside(spec, entry);
}

static bool is_listed(const char *list, const char *folder)
{
    scoped_free char *all = text_format(":%s:", list ?: ""), *one = text_format(":%s:", folder);
    return strstr(all, one) != NULL;
}

static void append(struct space_spec *spec, const char **list, const char *folder)
{
    if (!is_listed(*list, folder))
        *list = spec_hold(spec, text_format("%s%s%s", *list ?: "", *list ? ":" : "", folder));
}

/* Whatever precedes /usr/bin goes first, with the usual folders that precede it in turn. */
void login_take_path(struct space_spec *spec)
{
    scoped_free char *path = text_copy(getenv("PATH") ?: "");
    const char *so_far = NULL;
    bool is_past = false;
    size_t taken = 0;
    for (char *rest = path, *entry; taken < PATH_ENTRIES && (entry = strsep(&rest, ":"));) {
        is_past |= text_equal(entry, "/usr/bin") || text_equal(entry, "/bin");
        if (is_listed(SYSTEM_PATH, entry)) {
            if (!is_past && !spec->image.present)
                append(spec, &so_far, entry);
            continue;
        }
        scoped_free char *folder = path_entry_inside(spec, entry);
        if (!folder || strchr(folder, ':') || is_listed(SYSTEM_PATH, folder) ||
            is_listed(spec->path_first, folder) || (!spec->takes_session && system_holds(folder)))
            continue;
        taken++;
        append(spec, is_past ? &spec->path_last : &so_far, folder);
        if (!is_past)
            spec->path_first = so_far;
    }
}

static bool has_locale(const struct space_spec *spec, const char *variable, const char *name)
{
    /* As LANG, these mostly mean that nobody chose, and C.UTF-8 serves better. */
    if (text_equal(name, "C") || text_equal(name, "POSIX"))
        return !text_equal(variable, "LANG");
    if (text_equal(name, "C.UTF-8"))
        return true;
    locale_t found =
        spec->image.present || strchr(name, '/') ? NULL : newlocale(LC_CTYPE_MASK, name, NULL);
    if (found)
        freelocale(found);
    return found != NULL;
}

static char *program_inside(const struct space_spec *spec, const char *variable, const char *value)
{
    /* A service's account has nologin or false. */
    size_t length = strlen(value);
    if (text_equal(variable, "SHELL") && (length < 2 || !text_equal(value + length - 2, "sh")))
        return NULL;
    scoped_free char *found = find_on_host(value);
    return found ? name_inside(spec, found) : NULL;
}

static char *value_inside(const struct space_spec *spec, const struct session_variable *variable)
{
    const char *value = getenv(variable->name);
    if (!value || !*value)
        return NULL;
    if (variable->value == VALUE_FOLDER)
        return name_inside(spec, value);
    if (variable->value == VALUE_PROGRAM)
        return program_inside(spec, variable->name, value);
    if (!text_made_of(value, WORD_CHARACTERS, 1, WORD_LIMIT) ||
        (variable->value == VALUE_LOCALE && !has_locale(spec, variable->name, value)))
        return NULL;
    return text_copy(value);
}

int login_open_root(const struct space *space)
{
    return open_dir_at(space->store->dir, space->spec.image.root ?: "/");
}

static const char *usual_shell(const struct space *space)
{
    scoped_fd root = login_open_root(space), bash = open_in_root(root, "bin/bash", O_PATH, 0);
    return bash < 0 ? "/bin/sh" : "/bin/bash";
}

json_t *login_variables(const struct space *space, bool on_terminal)
{
    json_t *env =
        json_pack("{s:s*, s:s*}", "SHELL", space->spec.takes_session ? usual_shell(space) : NULL,
                  "TERM", on_terminal ? "xterm" : NULL);
    for (const struct session_variable *each = session_variables; each->name; each++) {
        bool is_terminals = text_equal(each->name, "TERM") || text_equal(each->name, "COLORTERM");
        scoped_free char *value = space->spec.takes_session || (on_terminal && is_terminals)
                                      ? value_inside(&space->spec, each)
                                      : NULL;
        if (value)
            json_object_set_new(env, each->name, json_string(value));
    }
    return env;
}
