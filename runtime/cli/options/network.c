/* The network part of a space's record: from the options, and what others need to know of it. */
#include "policy/grant_spec.h"
#include "policy/rules.h"
#include "policy/units.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/supervisor/egress/state.h"

#define MAX_CONNECTION_CAP 4096

static const char *const list_flags[RULES_LIST_COUNT] = {"allow", "allow-private", "deny"};

static const struct {
    const char *flag, *key;
} caps[] = {
    {"max-tunnels", "maxTunnels"},
    {"max-corridor", "maxCorridor"},
    {"max-window", "maxWindow"},
};

json_t *grant_from_option(const char *text)
{
    scoped_free char *directory = getcwd(NULL, 0);
    return grant_spec_parse(text, directory, getenv("HOME"));
}

static int read_lists(const struct args *args, json_t *network)
{
    for (enum rule_list list = 0; list < RULES_LIST_COUNT; list++) {
        const char *flag = list_flags[list];
        json_t *entries = json_array();
        json_object_set_new(network, rule_list_keys[list], entries);
        for (size_t i = 0; i < args_count(args, flag); i++)
            if (rules_add(entries, args_value_at(args, flag, i), list) < 0)
                return fail_context("--%s", flag);
    }
    return 0;
}

static int read_grants(const struct args *args, json_t *network)
{
    json_t *specs = json_array();
    json_object_set_new(network, "grants", specs);
    if (args_count(args, "grant") > MAX_GRANTS)
        return fail(ERR_INVALID_GRANT, "a space has at most %d grants", MAX_GRANTS);
    for (size_t i = 0; i < args_count(args, "grant"); i++) {
        json_auto_t *spec = grant_from_option(args_value_at(args, "grant", i));
        if (!spec)
            return -1;
        int earlier = grant_spec_find(specs, grant_spec_text(spec, "id"));
        if (earlier < 0) {
            json_array_append(specs, spec);
        } else if (!json_equal(spec, json_array_get(specs, (size_t)earlier))) {
            error_set(ERR_INVALID_GRANT, "two grants have the id \"%s\"",
                      grant_spec_text(spec, "id"));
            return fail_hint("Give one of them another id=.");
        }
    }
    return 0;
}

static int read_caps(const struct args *args, json_t *network)
{
    for (size_t i = 0; i < COUNT(caps); i++) {
        const char *text = args_value(args, caps[i].flag);
        uint64_t count;
        if (!text)
            continue;
        if (parse_count(text, 1, MAX_CONNECTION_CAP, &count) < 0)
            return fail_context("--%s", caps[i].flag);
        json_object_set_new(network, caps[i].key, json_integer((json_int_t)count));
    }
    return 0;
}

json_t *network_from_options(const struct args *args)
{
    const char *mode = args_has(args, "network") ? args_value(args, "network") : "allowlist";
    if (rules_check_mode(mode) < 0)
        return NULL;
    json_auto_t *network =
        json_pack("{s:s, s:b}", "mode", mode, "proxyOnly", args_has(args, "proxy-only"));
    if (read_lists(args, network) < 0 || read_grants(args, network) < 0 ||
        read_caps(args, network) < 0)
        return NULL;
    return json_incref(network);
}

void network_add_environment(const json_t *network, json_t *env)
{
    size_t index;
    const json_t *spec;
    json_array_foreach (json_object_get(network, "grants"), index, spec)
        grant_spec_add_environment(spec, env);
}

json_t *network_secret_paths(const json_t *network)
{
    json_t *paths = json_array();
    size_t index;
    const json_t *spec;
    json_array_foreach (json_object_get(network, "grants"), index, spec) {
        const char *file = grant_spec_text(spec, "file");
        scoped_free char *real = file ? realpath(file, NULL) : NULL;
        if (file)
            json_array_append_new(paths, json_string(file));
        if (real && !text_equal(real, file))
            json_array_append_new(paths, json_string(real));
    }
    return paths;
}

json_t *grant_summary(const json_t *spec, bool has_access)
{
    return json_pack("{s:s?, s:s?, s:s}", "id", grant_spec_text(spec, "id"), "upstream",
                     grant_spec_text(spec, "upstream"), "state",
                     has_access ? "active" : "needs-access");
}

json_t *network_summary(const json_t *rules, json_t *grants)
{
    json_t *network =
        json_pack("{s:s, s:o}", "mode", rules_mode(rules), "domains", rules_domains(rules));
    for (enum rule_list list = RULES_PRIVATE; list < RULES_LIST_COUNT; list++) {
        const json_t *entries = json_object_get(rules, rule_list_keys[list]);
        if (json_array_size(entries) > 0)
            json_object_set_new(network, rule_list_keys[list], json_deep_copy(entries));
    }
    return json_pack("{s:o, s:o}", "network", network, "grants", grants);
}

json_t *network_describe(const json_t *network)
{
    json_t *grants = json_array();
    size_t index;
    const json_t *spec;
    /* Only `start` finds out that a source cannot be read. */
    json_array_foreach (json_object_get(network, "grants"), index, spec)
        json_array_append_new(grants, grant_summary(spec, true));
    return network_summary(network, grants);
}
