#include "policy/image_folders.h"

#include <strings.h>

#include "policy/layout.h"
#include "policy/plan.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

/* Where a tool keeps what it downloads or builds. Not JAVA_HOME and its like: those are only read.
 */
static const char tool_homes[] =
    "GOPATH GOMODCACHE GOCACHE GOBIN CARGO_HOME CARGO_TARGET_DIR RUSTUP_HOME GEM_HOME BUNDLE_PATH "
    "BUNDLE_APP_CONFIG RBENV_ROOT NPM_CONFIG_PREFIX NPM_CONFIG_CACHE PNPM_HOME COREPACK_HOME "
    "YARN_CACHE_FOLDER BUN_INSTALL DENO_DIR NVM_DIR VOLTA_HOME PLAYWRIGHT_BROWSERS_PATH "
    "VIRTUAL_ENV PYENV_ROOT PIP_CACHE_DIR PIPX_HOME PIPX_BIN_DIR POETRY_CACHE_DIR UV_CACHE_DIR "
    "UV_PROJECT_ENVIRONMENT UV_PYTHON_INSTALL_DIR CONDA_DIR MAMBA_ROOT_PREFIX GRADLE_USER_HOME "
    "MAVEN_CONFIG SDKMAN_DIR COURSIER_CACHE COMPOSER_HOME COMPOSER_CACHE_DIR NUGET_PACKAGES "
    "DOTNET_CLI_HOME MIX_HOME HEX_HOME PUB_CACHE JULIA_DEPOT_PATH CABAL_DIR STACK_ROOT OPAMROOT "
    "R_LIBS_USER CCACHE_DIR XDG_CACHE_HOME XDG_CONFIG_HOME XDG_DATA_HOME XDG_STATE_HOME";

/* The space has its own of each. */
static const char *const replaced[] = {
    "/dev",     "/proc",     "/sys",    "/tmp",     "/run",
    "/var/run", "/var/lock", "/spaces", SPACE_HOME, SPACE_TOOLS,
};

/* The system itself, which no variable or mode opens. A folder deeper in may be a tool's. */
static const char *const system_parts[] = {
    "/bin",      "/sbin",    "/lib",       "/lib64",         "/usr/bin",
    "/usr/sbin", "/usr/lib", "/usr/lib64", "/usr/local/bin",
};

static bool names_tool_home(const char *variable)
{
    size_t length;
    for (const char *name = tool_homes; *name; name += length + (name[length] == ' ')) {
        length = strcspn(name, " ");
        if (strncasecmp(name, variable, length) == 0 && variable[length] == '\0')
            return true;
    }
    return false;
}

static void want(json_t *wanted, const char *path)
{
    scoped_free char *clean = path && *path == '/' ? path_clean(path) : NULL;
    if (clean)
        json_array_append_new(wanted, json_string_nocheck(clean));
}

json_t *image_folders_wanted(const struct space_image *image)
{
    json_t *wanted = json_array(), *value;
    const char *variable;
    json_object_foreach (image->env, variable, value) {
        scoped_free char *list =
            names_tool_home(variable) ? text_copy(json_string_value(value) ?: "") : NULL;
        for (char *rest = list; rest;)
            want(wanted, strsep(&rest, ":"));
    }
    for (size_t i = 0; i < json_array_size(image->open_folders); i++)
        want(wanted, json_string_value(json_array_get(image->open_folders, i)));
    return wanted;
}

bool image_folder_may_be_writable(const char *path)
{
    bool may = !lies_within(path, "/etc"); /* it also holds the generated files */
    for (size_t i = 0; i < COUNT(replaced); i++)
        may &= !lies_within(path, replaced[i]) && !lies_within(replaced[i], path);
    for (size_t i = 0; i < COUNT(system_parts); i++)
        may &= !lies_within(system_parts[i], path);
    return may;
}
