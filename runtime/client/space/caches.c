#include "runtime/client/space/caches.h"

#include "policy/cache_presets.h"
#include "policy/environment.h"
#include "policy/labels.h"
#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/space/ro_mounts.h"
#include "runtime/host/secrets/secrets.h"
#include "runtime/host/store/host_paths.h"
#include "runtime/host/store/layers.h"
#include "runtime/sandbox/rootfs/plan.h"

#define GO_SETTINGS_LIMIT 65536

static void add_assignment(json_t *variables, const char *line)
{
    const char *equals = strchr(line, '=');
    scoped_free char *name = equals ? text_format("%.*s", (int)(equals - line), line) : NULL;
    if (name && equals[1] && !json_object_get(variables, name))
        json_object_set_new(variables, name, json_string(equals + 1));
}

/* The caller's, and beneath them those that `go env -w` has stored. */
static json_t *host_variables(void)
{
    json_t *variables = json_object();
    for (char **variable = environ; *variable; variable++)
        add_assignment(variables, *variable);
    json_object_set_new(variables, "HOME", json_string(home_path()));
    scoped_free char *path = cache_place("GOENV", variables)
                                 ?: cache_place("XDG_CONFIG_HOME/go/env", variables)
                                 ?: cache_place("HOME/.config/go/env", variables);
    scoped_free char *stored = path ? read_file_at(AT_FDCWD, path, GO_SETTINGS_LIMIT, NULL) : NULL;
    for (char *rest = stored, *line; (line = strsep(&rest, "\n"));)
        if (text_after(line, "GO"))
            add_assignment(variables, line);
    return variables;
}

static char *find_on_this_machine(const struct cache_folder *row, const json_t *variables)
{
    for (const char *const *place = row->places; *place; place++) {
        scoped_free char *path = cache_place(*place, variables);
        if (path && access(path, F_OK) == 0)
            return pointer_take(&path);
    }
    return NULL;
}

json_t *cache_presets_present(void)
{
    json_auto_t *variables = host_variables();
    json_t *names = json_array();
    const char *last = NULL;
    for (const struct cache_folder *row = cache_folders; row->preset; row++) {
        scoped_free char *path = find_on_this_machine(row, variables);
        if (path && !text_equal(row->preset, last))
            json_array_append_new(names, json_string(last = row->preset));
    }
    return names;
}

static int add_cache(const struct store *store, struct cache_mount cache, struct space_spec *spec)
{
    json_auto_t *secret_paths = network_secret_paths(&spec->network);
    if (rootfs_check_source("--cache", store, secret_paths, cache.source) < 0 ||
        plan_check_target("--cache", label_get(spec->labels, "id"), cache.target) < 0 ||
        cache_check_source(store, spec, cache.source) < 0)
        return -1;
    for (size_t i = 0; i < spec->ro_count; i++)
        if (text_equal(spec->ro[i].target, cache.target))
            return fail(ERR_INVALID_MOUNT, "--cache and --ro both go to %s", cache.target);
    size_t at = 0;
    while (at < spec->cache_count && !text_equal(spec->caches[at].target, cache.target))
        at++;
    if (at == MOST_CACHES)
        return fail(ERR_INVALID_MOUNT, "a space takes up to %d folders with --cache", MOST_CACHES);
    spec->cache_count += at == spec->cache_count;
    spec->caches[at] = cache;
    return 0;
}

static int add_folder(const struct store *store, const char *option, struct space_spec *spec)
{
    struct ro_mount given;
    if (mount_read("--cache", option, spec, &given) < 0)
        return -1;
    return add_cache(store, (struct cache_mount){.source = given.source, .target = given.target},
                     spec);
}

static char *first_place(const struct cache_folder *row, const json_t *variables)
{
    char *path = NULL;
    for (const char *const *place = row->places; *place && !path; place++)
        path = cache_place(*place, variables);
    return path;
}

static void set_unless_given(struct space_spec *spec, const char *name, const char *value)
{
    if (name && !json_object_get(spec->env, name))
        json_object_set_new(spec->env, name, json_string(value));
}

/* G1: the user named a tool and no folder, so a variable or a link must not make it another one. */
static int check_is_a_cache(const char *path, const char *real, const struct space_spec *spec)
{
    scoped_free char *home = home_path() ? realpath(home_path(), NULL) : NULL;
    const char *project = spec->project.far ? NULL : spec->project.path;
    if (home && lies_within(home, real))
        return fail(ERR_INVALID_MOUNT, "%s holds your home folder", path);
    if (project && path_follows_link_in(path, project))
        return fail(ERR_INVALID_MOUNT, "%s leads through a link in the project", path);
    return 0;
}

static int add_row(const struct store *store, const struct cache_folder *row, const char *path,
                   struct space_spec *spec)
{
    const char *source = spec_hold(spec, realpath(path, NULL));
    if (!source || !utf8_valid(source, strlen(source)))
        return fail(ERR_INVALID_MOUNT, "%s has no path in UTF-8", path);
    json_auto_t *inside = space_environment(spec, NULL);
    char *target = row->told_by[0] ? cache_place(row->told_by[0], spec->env) ?: text_copy(path)
                                   : first_place(row, inside);
    struct cache_mount cache = {source, spec_hold(spec, target), row->hides};
    if (!target)
        return fail(ERR_INVALID_MOUNT, "HOME is no absolute path in the space");
    if (check_is_a_cache(path, source, spec) < 0 || add_cache(store, cache, spec) < 0)
        return -1;
    for (const char *const *name = row->told_by; *name; name++)
        set_unless_given(spec, *name, target);
    set_unless_given(spec, row->variable[0], row->variable[1]);
    return 0;
}

static int add_preset(const struct store *store, const char *name, struct space_spec *spec)
{
    const struct cache_folder *first = cache_preset_find(name);
    if (!first)
        return -1;
    json_auto_t *variables = host_variables();
    for (const struct cache_folder *row = first; text_equal(row->preset, first->preset); row++) {
        scoped_free char *path = find_on_this_machine(row, variables);
        if (path && add_row(store, row, path, spec) < 0)
            notice("--cache @%s goes without %s: %s", row->preset, path, last_error()->message);
    }
    /* That flag is part of every key. GOFLAGS's others may name the host's files, and stay. */
    const char *flags = json_string_value(json_object_get(variables, "GOFLAGS")) ?: "";
    if (text_equal(first->preset, "go") && strstr(flags, "-trimpath") &&
        !strstr(flags, "-trimpath=false"))
        set_unless_given(spec, "GOFLAGS", "-trimpath");
    return 0;
}

int caches_set(const struct store *store, const char *const *texts, size_t count,
               struct space_spec *spec)
{
    if (count > 0)
        spec->caches = spec_hold(spec, allocate(MOST_CACHES, sizeof *spec->caches));
    for (size_t i = 0; i < count; i++)
        if ((*texts[i] == '@' ? add_preset(store, texts[i] + 1, spec)
                              : add_folder(store, texts[i], spec)) < 0)
            return -1;
    return 0;
}
