/* The host's own proxy, as HTTPS_PROXY or ALL_PROXY, and NO_PROXY describe it. */
#pragma once

#include "policy/address.h"
#include "policy/url.h"

enum parent_kind {
    PARENT_HTTP,
    PARENT_SOCKS,       /* socks5: it is given addresses */
    PARENT_SOCKS_NAMES, /* socks5h */
};

/* Takes "[scheme://][user:password@]host[:port]", and gives its kind. Records "invalid_proxy". */
int parent_proxy_parse(const char *text, struct url *url, char userinfo[URL_USERINFO_SIZE]);

/* Whether NO_PROXY names the target, or `address`, which is NULL when it did not resolve. */
bool parent_proxy_bypassed(const char *no_proxy, const struct target *target,
                           const struct address *address);
