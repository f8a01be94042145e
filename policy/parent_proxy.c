#include "policy/parent_proxy.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

int parent_proxy_parse(const char *text, struct url *url, char userinfo[URL_USERINFO_SIZE])
{
    char whole[URL_USERINFO_SIZE * 4];
    bool fits = text_put(whole, sizeof whole, "%s%s", strstr(text, "://") ? "" : "http://", text);
    bool usable = fits && url_parse(whole, url, userinfo) && !url->tls;
    explicit_bzero(whole, sizeof whole);
    if (usable)
        return 0;
    /* The value is not shown, since it may hold a password. */
    error_set(ERR_INVALID_PROXY, "HTTPS_PROXY is not an http:// URL, the one kind of parent proxy "
                                 "that spacerun can use");
    return fail_hint("Set it to http://[USER:PASSWORD@]HOST:PORT, or unset it to go direct.");
}

static bool entry_matches(const char *entry, const struct target *target,
                          const struct address *address)
{
    struct prefix prefix;
    if (text_equal(entry, "*"))
        return true;
    if (prefix_parse(entry, &prefix))
        return address && prefix_holds(&prefix, address);

    struct target listed;
    entry += strspn(entry, "*.");
    if (!target_split(entry, strlen(entry), &listed)) {
        listed.port = target->port;
        text_put(listed.host, sizeof listed.host, "%s", entry);
        name_normalise(listed.host);
    }
    return listed.port == target->port &&
           (text_equal(target->host, listed.host) || name_is_under(target->host, listed.host));
}

bool parent_proxy_bypassed(const char *no_proxy, const struct target *target,
                           const struct address *address)
{
    /* The parent's loopback is not the user's. */
    if (address && address_is_loopback(address))
        return true;
    scoped_free char *copy = text_copy(no_proxy ? no_proxy : "");
    for (char *rest = copy; rest;)
        if (entry_matches(strsep(&rest, ", \t"), target, address))
            return true;
    return false;
}
