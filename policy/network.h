/* A space's rules and grants, as `inspect` and the verbs that change them show them. */
#pragma once

#include "policy/space_spec.h"

/* {id, upstream, state} */
json_t *grant_summary(const json_t *spec, bool has_access);

/* {network: {mode, domains}, grants}. Takes over `grants`. */
json_t *network_summary(const json_t *rules, json_t *grants);

/* The same for a space that is not running. */
json_t *network_describe(const struct space_network *network);

/* Sets NO_PROXY and no_proxy, as they are in that space. */
void network_add_no_proxy(json_t *env, const char *id);

#define MAX_ROUTED_ADDRESSES 16

/* The first IPv4 addresses of --allow-address. Programs connect to them with no proxy. */
struct routed_addresses {
    uint32_t list[MAX_ROUTED_ADDRESSES]; /* in host byte order */
    size_t count;
};

struct routed_addresses network_routed_addresses(const struct space_network *network,
                                                 const char *id);
