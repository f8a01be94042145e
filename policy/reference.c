#include "policy/reference.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define MAX_REPOSITORY 255
#define MAX_TAG 128
#define LOWER_ALPHANUMERIC DIGITS "abcdefghijklmnopqrstuvwxyz"

const char *digest_hex(const char *digest)
{
    const char *hex = digest ? text_after(digest, "sha256:") : NULL;
    return hex && text_made_of(hex, LOWER_HEX, DIGEST_LENGTH, DIGEST_LENGTH) ? hex : NULL;
}

/* Runs of letters and digits, joined by "/", ".", "_", "__" or dashes. */
static bool path_valid(const char *path)
{
    for (;;) {
        size_t run = strspn(path, LOWER_ALPHANUMERIC);
        if (run == 0)
            return false;
        path += run;
        if (!*path)
            return true;
        if (*path == '-')
            path += strspn(path, "-");
        else if (strchr("/._", *path))
            path += text_after(path, "__") ? 2 : 1;
        else
            return false;
    }
}

static bool registry_valid(const char *registry)
{
    const char *end = registry + strspn(registry, LETTERS DIGITS ".-");
    if (*registry == '[') {
        end = registry + 1 + strspn(registry + 1, LOWER_HEX "ABCDEF:");
        if (*end++ != ']')
            return false;
    } else if (end == registry || strchr(".-", *registry)) {
        return false;
    }
    return !*end || (*end == ':' && text_made_of(end + 1, DIGITS, 1, 5));
}

/* Ends the text at `separator`, if there is one, and gives what followed. */
static char *cut(char *separator)
{
    if (!separator)
        return NULL;
    *separator = '\0';
    return separator + 1;
}

static int refuse(const char *text, const char *why)
{
    error_set(ERR_INVALID_IMAGE_REFERENCE, "\"%.200s\" is not an image name: %s", text, why);
    return fail_hint("Write [REGISTRY/]NAME[:TAG] or [REGISTRY/]NAME@sha256:DIGEST.");
}

int reference_canonical(const char *text, char out[REFERENCE_SIZE])
{
    scoped_free char *copy = text_copy(text);
    const char *digest = cut(strchr(copy, '@'));
    char *last_slash = strrchr(copy, '/');
    const char *tag = cut(strchr(last_slash ? last_slash : copy, ':'));
    if (strlen(copy) > MAX_REPOSITORY)
        return refuse(text, "it has over 255 characters");
    if (digest && !digest_hex(digest))
        return refuse(text, "a digest is sha256: and 64 lower-case hex digits");
    if (tag && (!text_made_of(tag, LETTERS DIGITS "._-", 1, MAX_TAG) || strchr(".-", *tag)))
        return refuse(text, "a tag is 1 to 128 letters, digits, dots, dashes and underscores");

    const char *registry = NULL, *path = copy;
    if (last_slash &&
        (strcspn(copy, ".:") < strcspn(copy, "/") || text_after(copy, "localhost/"))) {
        path = cut(strchr(copy, '/'));
        registry = copy;
    }
    if (registry && !registry_valid(registry))
        return refuse(text, "its registry is not a host name with an optional port");
    if (!path_valid(path))
        return refuse(text, "a name is lower-case letters and digits, joined by / . _ or -");

    /* Without its registry, docker.io/a.b/c would read as registry a.b. */
    bool looks_like_registry = strchr(path, '/') && (strcspn(path, ".") < strcspn(path, "/") ||
                                                     text_after(path, "localhost/"));
    if (text_equal(registry, "docker.io") || text_equal(registry, "index.docker.io"))
        registry = looks_like_registry ? "docker.io" : NULL;
    const char *official = registry ? NULL : text_after(path, "library/");
    if (official && !strchr(official, '/'))
        path = official;
    text_put(out, REFERENCE_SIZE, "%s%s%s%c%s", registry ? registry : "", registry ? "/" : "", path,
             digest ? '@' : ':', digest ?: tag ?: "latest");
    return 0;
}
