#include "policy/github.h"

#include <strings.h>

#include "policy/layout.h"
#include "policy/path.h"
#include "policy/presets.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define PUBLIC_API "api.github.com"

/* The name by which `gh` knows an enterprise's server. NULL for GitHub itself, or a stand-in. */
static const char *enterprise_host(const struct url *upstream)
{
    if (path_within(upstream->path, strlen(upstream->path), "/api"))
        return upstream->authority;
    const char *tenant = text_after(upstream->host, "api.");
    return tenant && text_equal(strchr(tenant, '.'), ".ghe.com") ? tenant : NULL;
}

void gh_add_environment(const struct url *upstream, json_t *env)
{
    static const char *const keys[] = {"GH_TOKEN", "GITHUB_TOKEN", "GH_ENTERPRISE_TOKEN"};
    for (size_t i = 0; i < COUNT(keys); i++) {
        const char *key = json_string_value(json_object_get(env, keys[i]));
        if (key && !text_equal(key, PLACEHOLDER_KEY))
            return;
    }
    const char *host = enterprise_host(upstream);
    json_auto_t *ours = json_pack("{ss ss ss* ss*}", "GH_CONFIG_DIR", SPACE_HOME "/" GH_FOLDER,
                                  "GH_NO_UPDATE_NOTIFIER", "1", "GH_HOST", host,
                                  "GH_ENTERPRISE_TOKEN", host ? PLACEHOLDER_KEY : NULL);
    json_object_update_missing(env, ours);
}

bool gh_is_set_up(const json_t *env)
{
    return text_equal(json_string_value(json_object_get(env, "GH_CONFIG_DIR")),
                      SPACE_HOME "/" GH_FOLDER);
}

const char *gh_request_rest(const struct url *upstream, const char *host, const char *target)
{
    if (*target != '/')
        return NULL;
    if (strcasecmp(host, upstream->authority) == 0)
        return path_within(target, strlen(target), upstream->path) ? target + strlen(upstream->path)
                                                                   : NULL;
    return !enterprise_host(upstream) && strcasecmp(host, PUBLIC_API) == 0 ? target : NULL;
}
