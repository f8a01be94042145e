#include "policy/dispatch_headers.h"

#include <ctype.h>
#include <fnmatch.h>
#include <strings.h>

#include "policy/url.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define SESSION_SECONDS (12LL * 3600)

/* The lists hold patterns, and end with NULL. */
static const char *const private_request_headers[] = {
    "cookie",  "authorization", "proxy-authorization", "host",          "origin",
    "referer", "expect",        "forwarded",           "x-forwarded-*", NULL,
};

static const char *const response_headers[] = {
    "content-type",  "content-disposition",
    "content-range", "accept-ranges",
    "cache-control", "expires",
    "pragma",        "etag",
    "last-modified", "vary",
    "date",          "x-accel-buffering",
    "x-next-cursor", NULL,
};

static const char *const handshake_headers[] = {"sec-websocket-accept", "sec-websocket-protocol",
                                                "sec-websocket-extensions", NULL};

/* A multipart's parts have their own types, "unknown" invites sniffing, and text/rdf is XML. */
static const char *const active_types[] = {
    "*html*", "*/xml*",   "*+xml",       "*/svg*",    "*/xsl*",
    "*pdf",   "text/rdf", "multipart/*", "*unknown*", NULL,
};

static const char *const media_types[] = {
    "image/png",  "image/apng", "image/jpeg",   "image/gif",
    "image/webp", "image/avif", "image/bmp",    "image/tiff",
    "image/heic", "image/jxl",  "image/x-icon", "image/vnd.microsoft.icon",
    "audio/*",    "video/*",    NULL,
};

static bool listed(const char *const *patterns, const char *text)
{
    for (; *patterns; patterns++)
        if (fnmatch(*patterns, text, FNM_CASEFOLD) == 0)
            return true;
    return false;
}

bool bearer_matches(const char *authorization, const char *token)
{
    if (!authorization || strncasecmp(authorization, "Bearer ", strlen("Bearer ")) != 0)
        return false;
    const char *given = authorization + strlen("Bearer ");
    given += strspn(given, " ");
    size_t length = strlen(token), given_length = strlen(given);
    volatile unsigned char difference = length == 0 || given_length != length;
    for (size_t i = 0; i < length; i++)
        difference |= (unsigned char)(token[i] ^ given[i < given_length ? i : 0]);
    return difference == 0;
}

bool request_header_crosses(const char *name)
{
    return !listed(private_request_headers, name);
}

bool response_header_crosses(const char *name)
{
    return listed(response_headers, name);
}

bool handshake_header_crosses(const char *name)
{
    return listed(handshake_headers, name);
}

/* "type/subtype", or NULL. Of "text/plain, text/html" a browser takes the last: so no commas. */
static char *type_essence(const char *type)
{
    static const char name[] = LETTERS DIGITS "!#$&^_.+-";
    if (!type || strchr(type, ','))
        return NULL;
    size_t major = strspn(type, name);
    size_t minor = type[major] == '/' ? strspn(type + major + 1, name) : 0;
    if (major == 0 || minor == 0)
        return NULL;
    const char *end = type + major + 1 + minor;
    char next = end[strspn(end, " \t")];
    return next == '\0' || next == ';' ? text_format("%.*s", (int)(end - type), type) : NULL;
}

enum content_kind content_kind(const char *type, bool raw_file)
{
    scoped_free char *essence = type_essence(type);
    bool active = !essence || listed(active_types, essence);
    if (raw_file)
        return !active && listed(media_types, essence) ? CONTENT_PASSES : CONTENT_AS_DOWNLOAD;
    if (active)
        return CONTENT_AS_TEXT;
    return strcasecmp(essence, "text/event-stream") == 0 ? CONTENT_EVENTS : CONTENT_PASSES;
}

/* `at` is on the ';' before an attribute. Gives its value if it has that name. */
static const char *attribute_value(const char *at, const char *name)
{
    at += 1 + strspn(at + 1, " \t");
    if (strncasecmp(at, name, strlen(name)) != 0)
        return NULL;
    at += strlen(name);
    at += strspn(at, " \t");
    return *at == '=' ? at + 1 : *at == ';' || *at == '\0' ? at : NULL;
}

char *cookie_without_domain(const char *set_cookie)
{
    char *cookie = allocate(strlen(set_cookie) + 1, 1);
    const char *at = strchrnul(set_cookie, ';');
    char *out = mempcpy(cookie, set_cookie, (size_t)(at - set_cookie));
    for (const char *next; *at; at = next) {
        next = strchrnul(at + 1, ';');
        if (!attribute_value(at, "domain"))
            out = mempcpy(out, at, (size_t)(next - at));
    }
    return cookie;
}

int64_t cookie_lifetime_ms(const char *set_cookie)
{
    long long seconds = SESSION_SECONDS;
    for (const char *at = strchr(set_cookie, ';'); at; at = strchr(at + 1, ';')) {
        const char *value = attribute_value(at, "max-age");
        char *end = NULL;
        long long given = value ? strtoll(value, &end, 10) : 0;
        if (value && end != value && given < seconds)
            seconds = given < 0 ? 0 : given;
    }
    return seconds * 900;
}

char *origin_normalise(const char *text)
{
    struct url url;
    if (url_parse(text, &url, NULL) && !url.path[0])
        return text_format("%s://%s", url.tls ? "https" : "http", url.authority);
    /* Desktop shells have schemes of their own: tauri://localhost. */
    size_t scheme = strspn(text, LETTERS DIGITS "+.-");
    const char *host = text_after(text + scheme, "://");
    if (scheme == 0 || strncasecmp(text, "http", strlen("http")) == 0 ||
        !text_made_of(host, LETTERS DIGITS ".:_-", 1, 255)) {
        error_set(ERR_INVALID_OPTION, "\"%s\" is not an origin", text);
        error_set_hint("Give a scheme, a host and a port, with no path: http://localhost:3000");
        return NULL;
    }
    char *origin = text_copy(text);
    for (char *at = origin; *at; at++)
        *at = (char)tolower((unsigned char)*at);
    return origin;
}
