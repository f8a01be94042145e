#include "runtime/cli/options/nearest_key.h"

#include "runtime/base/nearest.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/formats.h"

/* Parts of the keys in other sandboxes' and containers' settings. The first that fits counts. */
static const char *const meanings[][2] = {
    {"read", "ro"},       {"writ", "project"},  {"filesystem", "ro"}, {"mount", "ro"},
    {"volume", "ro"},     {"denied", "deny"},   {"deny", "deny"},     {"block", "deny"},
    {"domain", "allow"},  {"host", "allow"},    {"allowed", "allow"}, {"allowlist", "allow"},
    {"whitel", "allow"},  {"ports", "publish"}, {"env", "env"},       {"secret", "grant"},
    {"credent", "grant"}, {"mem", "memory"},    {"cwd", "workdir"},   {"network", "network"},
};

/* A section, such as "sandbox", means what the first known key in it means. */
static const char *by_meaning(const char *key, json_t *value, int depth)
{
    for (size_t i = 0; i < COUNT(meanings); i++)
        if (strcasestr(key, meanings[i][0]) && !(depth > 0 && json_is_object(value)))
            return meanings[i][1];
    const char *inner_key, *found = NULL;
    json_t *inner;
    json_object_foreach (value, inner_key, inner)
        if (!found && depth < 3)
            found = by_meaning(inner_key, inner, depth + 1);
    return found;
}

const char *nearest_key(const char *key, json_t *value)
{
    const char *nearest = "allow";
    for (const struct flag *flag = space_flags; flag->name; flag++)
        if (flag_is_policy_key(flag) &&
            spelling_distance(key, flag->name) < spelling_distance(key, nearest))
            nearest = flag->name;
    return spelling_distance(key, nearest) <= 2 ? nearest : by_meaning(key, value, 0) ?: nearest;
}
