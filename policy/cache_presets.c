#include "policy/cache_presets.h"

#include <strings.h>

#include "policy/plan.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define IN_USER_CACHE(name) "XDG_CACHE_HOME/" name, "HOME/.cache/" name

const struct cache_folder cache_folders[] = {
    {"go", .places = {"GOCACHE", IN_USER_CACHE("go-build")}},
    {"go", .places = {"GOMODCACHE", "GOPATH/pkg/mod", "HOME/go/pkg/mod"},
     .told_by = {"GOMODCACHE"}},
    {"npm",
     .places = {"npm_config_cache/_cacache", "NPM_CONFIG_CACHE/_cacache", "HOME/.npm/_cacache"}},
    /* Untold, it also passes over a store from which it cannot link into the project. */
    {"pnpm",
     .places = {"pnpm_config_store_dir", "npm_config_store_dir", "PNPM_HOME/store",
                "XDG_DATA_HOME/pnpm/store", "HOME/.local/share/pnpm/store"},
     .told_by = {"pnpm_config_store_dir", "npm_config_store_dir"}},
    {"pnpm", .places = {IN_USER_CACHE("pnpm")}},
    {"yarn", .places = {"YARN_CACHE_FOLDER", IN_USER_CACHE("yarn")}},
    {"yarn", .places = {"YARN_GLOBAL_FOLDER/cache", "XDG_DATA_HOME/yarn/berry/cache",
                        "HOME/.yarn/berry/cache"}},
    {"bun",
     .places = {"BUN_INSTALL_CACHE_DIR", "BUN_INSTALL/install/cache",
                "XDG_CACHE_HOME/.bun/install/cache", "HOME/.bun/install/cache"},
     .told_by = {"BUN_INSTALL_CACHE_DIR"}},
    {"pip", .places = {"PIP_CACHE_DIR", IN_USER_CACHE("pip")}},
    {"uv", .places = {"UV_CACHE_DIR", IN_USER_CACHE("uv")}, .told_by = {"UV_CACHE_DIR"},
     .variable = {"UV_LINK_MODE", "copy"}},
    {"poetry", .places = {"POETRY_CACHE_DIR/cache", IN_USER_CACHE("pypoetry/cache")}},
    {"poetry", .places = {"POETRY_CACHE_DIR/artifacts", IN_USER_CACHE("pypoetry/artifacts")}},
    {"cargo", .places = {"CARGO_HOME/registry", "HOME/.cargo/registry"}},
    {"maven", .places = {"HOME/.m2/repository"}},
    {"maven", .places = {"MAVEN_USER_HOME/wrapper/dists", "HOME/.m2/wrapper/dists"}},
    {"gradle", .places = {"GRADLE_USER_HOME/caches/modules-2", "HOME/.gradle/caches/modules-2"}},
    {"gradle", .places = {"GRADLE_USER_HOME/wrapper/dists", "HOME/.gradle/wrapper/dists"}},
    {"ccache", .places = {"CCACHE_DIR", "HOME/.ccache", IN_USER_CACHE("ccache")},
     .hides = "ccache.conf"},
    {"composer", .places = {"COMPOSER_CACHE_DIR/files", IN_USER_CACHE("composer/files")}},
    {"nuget", .places = {"NUGET_PACKAGES", "HOME/.nuget/packages"}},
    {0},
};

json_t *cache_preset_names(void)
{
    json_t *names = json_array();
    for (const struct cache_folder *row = cache_folders; row->preset; row++)
        if (!text_equal(row->preset, row[1].preset))
            json_array_append_new(names, json_string(row->preset));
    return names;
}

const struct cache_folder *cache_preset_find(const char *name)
{
    for (const struct cache_folder *row = cache_folders; row->preset; row++)
        if (strcasecmp(row->preset, name) == 0)
            return row;
    error_set(ERR_INVALID_MOUNT, "--cache has no preset @%.64s", name);
    error_set_hint("The presets are:");
    json_auto_t *names = cache_preset_names();
    for (size_t i = 0; i < json_array_size(names); i++)
        error_set_hint("%s @%s", last_error()->hint, json_string_value(json_array_get(names, i)));
    return NULL;
}

char *cache_place(const char *place, const json_t *variables)
{
    const char *beneath = strchrnul(place, '/');
    scoped_free char *name = text_format("%.*s", (int)(beneath - place), place);
    const char *value = json_string_value(json_object_get(variables, name));
    if (!value || *value != '/')
        return NULL;
    /* That one is a list, and Go downloads into its first folder. */
    size_t length = text_equal(name, "GOPATH") ? strcspn(value, ":") : strlen(value);
    scoped_free char *path = text_format("%.*s%s", (int)length, value, beneath);
    return path_clean(path);
}
