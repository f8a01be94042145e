/*
 * A registry names its own host in each "tarball", and a space has no way there. Most clients have
 * no setting for that. A package's document can run to tens of megabytes, so it is edited as it
 * passes. This is convenience and no wall: each download is judged like any other request.
 */
#include "gatekeeper/window/tarballs.h"

#include <strings.h>

#include "policy/layout.h"
#include "policy/presets.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define KEY "\"tarball\""
#define MAX_MEMBER 2048

enum tarball_edit tarballs_prepare(struct http_head *request)
{
    const char *client = http_header(request, "user-agent") ?: "";
    /* These go to the window by themselves, and put the URL that they were told in a lock file. */
    bool finds_window = text_after(client, "npm/") || http_header(request, KEEP_TARBALLS_HEADER);
    http_remove_header(request, KEEP_TARBALLS_HEADER);
    if (finds_window || !text_equal(request->method, "GET") || strstr(request->target, "/-/"))
        return TARBALLS_KEPT;
    http_set_header(request, "accept-encoding", "identity");
    /* Bun records any URL that it is told. pnpm and Yarn record only an unusual one. */
    return text_after(client, "Bun/") ? TARBALLS_IMPLIED : TARBALLS_AT_WINDOW;
}

bool tarballs_expected(const struct http_head *response)
{
    return response->status == 200 &&
           strcasestr(http_header(response, "content-type") ?: "", "json") &&
           strcasecmp(http_header(response, "content-encoding") ?: "identity", "identity") == 0;
}

/* What follows the upstream in this URL, or NULL. Registries behind a proxy mistake the scheme. */
static const char *beneath(const struct url *upstream, const char *url)
{
    const char *rest = text_after(url, "https://") ?: text_after(url, "http://");
    rest = rest ? text_after(rest, upstream->authority) : NULL;
    rest = rest ? text_after(rest, upstream->path) : NULL;
    return rest && *rest == '/' ? rest : NULL;
}

/* `member` starts with the key. Gives the number of bytes that it has dealt with. */
static size_t edit_member(enum tarball_edit edit, const struct grant *grant, const char *member,
                          size_t length, struct buffer *out)
{
    size_t at = strlen(KEY);
    while (at < length && member[at] && strchr(" \t\r\n", member[at]))
        at++;
    json_error_t end;
    json_auto_t *value = at + 1 < length && member[at] == ':'
                             ? json_loadb(member + at + 1, length - at - 1,
                                          JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &end)
                             : NULL;
    const char *rest =
        json_is_string(value) ? beneath(&grant->upstream, json_string_value(value)) : NULL;
    if (!rest) {
        buffer_add_text(out, KEY);
        return strlen(KEY);
    }
    if (edit == TARBALLS_IMPLIED && strstr(rest, "/-/")) {
        buffer_add_text(out, "\"_tarball\"");
        return strlen(KEY);
    }
    json_auto_t *url =
        json_sprintf("http://gatekeeper:%d" WINDOW_PREFIX "%s%s", WINDOW_PORT, grant->id, rest);
    char text[2 * MAX_MEMBER];
    size_t size = json_dumpb(url, text, sizeof text, JSON_ENCODE_ANY);
    buffer_add_text(out, KEY);
    if (size == 0 || size > sizeof text)
        return strlen(KEY);
    buffer_add_text(out, ":");
    buffer_add(out, text, size);
    return at + 1 + (size_t)end.position;
}

void tarballs_edit(enum tarball_edit edit, const struct grant *grant, struct buffer *pending,
                   struct buffer *out, bool last)
{
    for (size_t held = last ? 0 : MAX_MEMBER; buffer_length(pending) > held;) {
        const char *bytes = buffer_bytes(pending);
        size_t length = buffer_length(pending);
        const char *key = memmem(bytes, length, KEY, strlen(KEY));
        size_t done = key ? (size_t)(key - bytes) : length - held;
        buffer_add(out, bytes, done);
        if (done == 0)
            done = edit_member(edit, grant, bytes, length < MAX_MEMBER ? length : MAX_MEMBER, out);
        buffer_drop(pending, done);
    }
}
