#include "policy/environment.h"

#include "policy/grant_spec.h"
#include "policy/labels.h"
#include "policy/layout.h"
#include "policy/network.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define SYSTEM_PATH "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
#define PROXY "http://gatekeeper:3128"

static const char *const fixed[][2] = {
    {"HOME", SPACE_HOME},  {"HTTP_PROXY", PROXY},  {"HTTPS_PROXY", PROXY},
    {"http_proxy", PROXY}, {"https_proxy", PROXY}, {"NODE_USE_ENV_PROXY", "1"},
};

static json_t *closed_minimum(void)
{
    return json_pack("{s:s, s:s}", "PATH", SYSTEM_PATH, "LANG", "C.UTF-8");
}

static void extend_path(json_t *env, const char *folders)
{
    const char *path = json_string_value(json_object_get(env, "PATH"));
    if (folders)
        json_object_set_new(env, "PATH", json_sprintf("%s:%s", path ? path : SYSTEM_PATH, folders));
}

json_t *space_environment(const struct space_spec *space)
{
    json_t *env = closed_minimum();
    json_object_update(env, space->image.env);
    for (size_t i = 0; i < COUNT(fixed); i++)
        json_object_set_new(env, fixed[i][0], json_string(fixed[i][1]));
    network_add_no_proxy(env, label_get(space->labels, "id"));
    extend_path(env, space->ro_path);
    if (space->tools.present)
        extend_path(env, SPACE_TOOLS "/node_modules/.bin");
    json_object_update(env, space->env);
    for (size_t i = 0; i < json_array_size(space->network.grants); i++)
        grant_spec_add_environment(json_array_get(space->network.grants, i), env);
    return env;
}

json_t *gatekeeper_environment(void)
{
    json_t *env = closed_minimum();
    json_object_set_new(env, "HOME", json_string("/tmp"));
    return env;
}
