#include "policy/remote_url.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define URL_LENGTH 2048

static const char *const schemes[] = {"https://", "http://", "git://", "ssh://", "git+ssh://"};

static size_t host_length(const char *text)
{
    if (*text != '[')
        return *text == '-' ? 0 : strspn(text, LETTERS DIGITS ".-_");
    size_t inside = strspn(text + 1, LOWER_HEX "ABCDEF:.");
    return text[inside + 1] == ']' ? inside + 2 : 0;
}

char *remote_url_public(const char *url)
{
    const char *scheme = "";
    for (size_t i = 0; i < COUNT(schemes); i++)
        if (text_after(url, schemes[i]))
            scheme = schemes[i];
    const char *user = url + strlen(scheme);
    /* With no scheme it is scp's form, [user@]host:path. */
    const char *at = memrchr(user, '@', strcspn(user, *scheme ? "/?#" : "/?#:"));
    const char *host = at ? at + 1 : user, *path = host + host_length(host);
    if (path == host || strlen(url) > URL_LENGTH)
        return NULL;
    if (*scheme && *path == ':')
        path += 1 + strspn(path + 1, DIGITS);
    if (*scheme ? *path != '/' : *path != ':' || path[1] == ':' || text_after(path, "://"))
        return NULL;
    /* A later @ may end a password that has a / or a # in it. */
    size_t length = strcspn(path, "?#;");
    if (strchr(path, '@') || strspn(path, LETTERS DIGITS "-._~/%+:") < length)
        return NULL;
    bool is_git = (!*scheme || strstr(scheme, "ssh")) && text_after(user, "git@") == host;
    return text_format("%s%s%.*s", scheme, is_git ? "git@" : "", (int)(path + length - host), host);
}
