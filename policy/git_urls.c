#include "policy/git_urls.h"

#include "policy/layout.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define FIRST_REQUEST "/info/refs?service=git-"

static const char *const ssh_forms[][2] = {
    {"git@", ":"},          {"git@", ":/"},          {"ssh://git@", "/"},
    {"ssh://git@", ":22/"}, {"git+ssh://git@", "/"},
};

/* git reads settings from GIT_CONFIG_KEY_<n> and _VALUE_<n>. Takes over both. */
static void add_setting(json_t *env, json_t *name, json_t *setting)
{
    const char *count = json_string_value(json_object_get(env, "GIT_CONFIG_COUNT"));
    unsigned long next = count ? strtoul(count, NULL, 10) : 0;
    scoped_free char *key = text_format("GIT_CONFIG_KEY_%lu", next);
    scoped_free char *value = text_format("GIT_CONFIG_VALUE_%lu", next);
    json_object_set_new(env, key, name);
    json_object_set_new(env, value, setting);
    json_object_set_new(env, "GIT_CONFIG_COUNT", json_sprintf("%lu", next + 1));
}

/* The longest `from` wins. */
static void add_rewrite(json_t *env, const char *from, const char *to, const char *path)
{
    add_setting(env, json_sprintf("url.%s/%s.insteadOf", to, path),
                json_sprintf("%s%s", from, path));
}

static char *origin(const struct url *url)
{
    return text_format("%s://%s%s", url->tls ? "https" : "http", url->authority, url->path);
}

/* The first `length` bytes of a path, less a last "/" and ".git". */
static char *stem(const char *path, size_t length)
{
    length -= length > 0 && path[length - 1] == '/';
    if (length >= 4 && memcmp(path + length - 4, ".git", 4) == 0)
        length -= 4;
    return text_format("%.*s", (int)length, path);
}

void git_urls_add(json_t *env, const struct url *upstream, const char *path, const char *window)
{
    scoped_free char *forge = origin(upstream), *https = text_format("%s/", forge);
    scoped_free char *granted = path ? stem(path + 1, strlen(path + 1)) : text_copy("");
    add_rewrite(env, https, window, granted);
    for (size_t i = 0; i < COUNT(ssh_forms); i++) {
        scoped_free char *ssh =
            text_format("%s%s%s", ssh_forms[i][0], upstream->host, ssh_forms[i][1]);
        add_rewrite(env, ssh, window, granted);
        /* A space has no ssh key, and a public repository needs none over https. */
        if (*granted)
            add_rewrite(env, ssh, forge, "");
    }
}

void git_urls_add_for_gh(json_t *env, const struct url *upstream, const char *path)
{
    scoped_free char *forge = origin(upstream);
    scoped_free char *granted = path ? stem(path + 1, strlen(path + 1)) : text_copy("");
    json_auto_t *rewrite = json_sprintf("url.http://%s%s/%s.pushInsteadOf", upstream->authority,
                                        upstream->path, granted);
    add_setting(env, json_incref(rewrite), json_sprintf("%s/%s", forge, granted));
    for (size_t i = 0; i < COUNT(ssh_forms); i++)
        add_setting(
            env, json_incref(rewrite),
            json_sprintf("%s%s%s%s", ssh_forms[i][0], upstream->host, ssh_forms[i][1], granted));
    add_setting(env, json_sprintf("http.http://%s.proxy", upstream->authority),
                json_sprintf("http://gatekeeper:%d", WINDOW_PORT));
}

char *git_urls_detour(const struct grant *grant, const char *rest)
{
    const char *tail = strstr(rest, FIRST_REQUEST);
    if (!grant->path || !tail || path_within(rest, strlen(rest), grant->path) ||
        !text_made_of(rest, LETTERS DIGITS "/._-?=", 1, URL_PATH_SIZE))
        return NULL;
    scoped_free char *asked = stem(rest, (size_t)(tail - rest));
    scoped_free char *granted = stem(grant->path, strlen(grant->path));
    if (text_equal(asked, granted))
        return text_format(WINDOW_PREFIX "%s%s%s", grant->id, grant->path, tail);
    scoped_free char *forge = origin(&grant->upstream);
    return text_equal(tail, FIRST_REQUEST "upload-pack") ? text_format("%s%s", forge, rest) : NULL;
}
