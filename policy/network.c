#include "policy/network.h"

#include <arpa/inet.h>

#include "policy/grant_spec.h"
#include "policy/layout.h"
#include "policy/link.h"
#include "policy/rules.h"
#include "runtime/base/scope.h"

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
    static const char *const shown_if_set[] = {"allowPrivate", "deny", "allowAddress",
                                               "services",     "ask",  "declined"};
    for (size_t i = 0; i < COUNT(shown_if_set); i++) {
        const json_t *value = json_object_get(rules, shown_if_set[i]);
        if (json_array_size(value) > 0 || json_is_true(value))
            json_object_set_new(network, shown_if_set[i], json_deep_copy(value));
    }
    return json_pack("{s:o, s:o}", "network", network, "grants", grants);
}

json_t *network_describe(const struct space_network *network)
{
    json_t *grants = json_array();
    size_t index;
    const json_t *spec;
    /* Only `start` finds out that a source cannot be read. */
    json_array_foreach (network->grants, index, spec)
        json_array_append_new(grants, grant_summary(spec, true));
    return network_summary(network->rules, grants);
}

/*
 * No IPv6 address is listed: some clients need it in brackets, and httpx then fails at its start.
 * What a client does not understand here, the corridor leads back into the space.
 */
void network_add_no_proxy(json_t *env, const char *id)
{
    uint32_t own = space_address(id);
    json_auto_t *list =
        json_sprintf("gatekeeper,localhost,127.0.0.1,.localhost,127.0.0.0/8,0.0.0.0,%s,%u.%u.%u.%u",
                     id, own >> 24, own >> 16 & 255, own >> 8 & 255, own & 255);
    json_object_set(env, "NO_PROXY", list);
    json_object_set(env, "no_proxy", list);
}

static bool has_route(const struct routed_addresses *routed, const char *id, uint32_t address)
{
    for (size_t i = 0; i < routed->count; i++)
        if (routed->list[i] == address)
            return true;
    return is_made_up(address) || (address ^ space_address(id)) >> (32 - LINK_PREFIX) == 0;
}

struct routed_addresses network_routed_addresses(const struct space_network *network,
                                                 const char *id)
{
    struct routed_addresses routed = {0};
    const json_t *entries = json_object_get(network->rules, rule_list_keys[RULES_ADDRESS]);
    for (size_t i = 0; !network->proxy_only && i < json_array_size(entries); i++) {
        const json_t *entry = json_array_get(entries, i);
        struct target target;
        struct in_addr address;
        if (target_split(json_string_value(entry), json_string_length(entry), &target) &&
            inet_pton(AF_INET, target.host, &address) == 1 && routed.count < MAX_ROUTED_ADDRESSES &&
            !has_route(&routed, id, ntohl(address.s_addr)))
            routed.list[routed.count++] = ntohl(address.s_addr);
    }
    return routed;
}
