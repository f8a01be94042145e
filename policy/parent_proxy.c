#include "policy/parent_proxy.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define SOCKS_PORT 1080

static const struct {
    const char *scheme;
    enum parent_kind kind;
} schemes[] = {
    {"http://", PARENT_HTTP},
    {"socks5://", PARENT_SOCKS},
    {"socks://", PARENT_SOCKS}, /* as GNOME writes it */
    {"socks5h://", PARENT_SOCKS_NAMES},
};

static bool parse_as(const char *scheme, const char *rest, struct url *url, char *userinfo)
{
    char whole[URL_USERINFO_SIZE * 4];
    bool parsed =
        text_put(whole, sizeof whole, "%s%s", scheme, rest) && url_parse(whole, url, userinfo);
    explicit_bzero(whole, sizeof whole);
    return parsed;
}

int parent_proxy_parse(const char *text, struct url *url, char userinfo[URL_USERINFO_SIZE])
{
    const char *separator = strstr(text, "://"), *rest = separator ? separator + 3 : text;
    for (size_t i = 0; i < COUNT(schemes); i++) {
        struct url secure;
        if (strncasecmp(text, schemes[i].scheme, (size_t)(rest - text)) != 0 ||
            !parse_as("http://", rest, url, userinfo) || !parse_as("https://", rest, &secure, NULL))
            continue;
        /* The two differ where the text gives no port. */
        if (schemes[i].kind != PARENT_HTTP && url->port != secure.port)
            url->port = SOCKS_PORT;
        return (int)schemes[i].kind;
    }
    /* The value is not shown, since it may hold a password. */
    error_set(ERR_INVALID_PROXY, "HTTPS_PROXY, or else ALL_PROXY, is not an http://, socks5:// or "
                                 "socks5h:// URL, the kinds of parent proxy that spacerun can use");
    return fail_hint("Set it to SCHEME://[USER:PASSWORD@]HOST:PORT, or unset it to go direct.");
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
