#include "policy/grant.h"

#include "policy/encoding.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define MAX_METHODS 16
#define invalid(...) fail(ERR_INVALID_GRANT, __VA_ARGS__)

/* Lists of header names, in lower case. */
static const char *const framing[] = {
    "host",    "content-length", "transfer-encoding", "connection", "te",
    "upgrade", "keep-alive",     "proxy-connection",  NULL};
static const char *const credentials[] = {"authorization", "x-api-key", "proxy-authorization",
                                          NULL};
static const char *const also_replaced[] = {"host", "x-goog-api-key", NULL};
static const char *const method_overrides[] = {"x-http-method-override", "x-http-method",
                                               "x-method-override", NULL};

/* CGI and its heirs read '_' in a header's name as '-'. */
static bool same_name(const char *name, size_t length, const char *lower)
{
    for (size_t i = 0; i < length; i++) {
        int c = name[i] >= 'A' && name[i] <= 'Z' ? name[i] + 'a' - 'A' : name[i];
        if (!lower[i] || (c == '_' ? '-' : c) != lower[i])
            return false;
    }
    return lower[length] == '\0';
}

static bool is_among(const char *name, size_t length, const char *const *list)
{
    while (*list && !same_name(name, length, *list))
        list++;
    return *list != NULL;
}

/* NULL for anything but a string without a NUL. */
static const char *plain_string(const json_t *value)
{
    const char *text = json_string_value(value);
    return text && strlen(text) == json_string_length(value) ? text : NULL;
}

static const json_t *given(const json_t *json, const char *key)
{
    const json_t *value = json_object_get(json, key);
    return json_is_null(value) ? NULL : value;
}

static bool read_header_name(const char *text, char name[HEADER_NAME_SIZE])
{
    if (!text_made_of(text, LETTERS DIGITS "-", 1, HEADER_NAME_SIZE - 1))
        return false;
    text_put(name, HEADER_NAME_SIZE, "%s", text);
    name_normalise(name);
    return true;
}

/* Header values are Latin-1 on the wire. NULL when a character cannot be sent. */
static char *read_header_value(const char *text, size_t length)
{
    char *value = allocate(length + 1, 1);
    size_t used = 0, at = 0;
    while (at < length && used < GRANT_MAX_SECRET) {
        unsigned c = 0;
        size_t step = utf8_decode(text + at, length - at, &c);
        if (step == 0 || c > 0xff || c == 0x7f || (c < ' ' && c != '\t'))
            break;
        value[used++] = (char)c;
        at += step;
    }
    if (used > 0 && at == length)
        return value;
    secret_free(value);
    return NULL;
}

const char *grant_secret_trim(const char *text, size_t *length)
{
    const char *end = text + *length;
    text = text_after(text, "\xef\xbb\xbf") ?: text;
    text += strspn(text, " \t\r\n");
    while (end > text && end[-1] && strchr(" \t\r\n", end[-1]))
        end--;
    *length = (size_t)(end - text);
    return text;
}

bool grant_secret_valid(const char *secret, size_t length)
{
    char *value = read_header_value(secret, length);
    bool valid = value != NULL;
    secret_free(value);
    return valid;
}

static void add_header(struct grant *grant, const char *name, char *value)
{
    size_t at = 0;
    while (at < grant->added_count && !text_equal(grant->added[at].name, name))
        at++;
    grant->added_count += at == grant->added_count;
    text_put(grant->added[at].name, HEADER_NAME_SIZE, "%s", name);
    secret_free(grant->added[at].value);
    grant->added[at].value = value;
}

static char *credential_value(const struct grant *grant, const char *user)
{
    if (!text_equal(grant->header, "authorization"))
        return text_copy(grant->secret);
    if (!user)
        return text_format("Bearer %s", grant->secret);
    char *pair = text_format("%s:%s", user, grant->secret);
    char *value = basic_credential(pair);
    secret_free(pair);
    return value;
}

static int read_credential(const json_t *json, struct grant *grant)
{
    const json_t *header = given(json, "header"), *secret = given(json, "secret");
    if (!header != !secret)
        return invalid("a header and a secret go together: give both or neither");
    if (header && (!read_header_name(plain_string(header), grant->header) ||
                   is_among(grant->header, strlen(grant->header), framing)))
        return invalid("the header must be 1 to 64 letters, digits or '-', and not one that frames "
                       "a request");

    const char *user = plain_string(given(json, "user"));
    if (given(json, "user") && (!text_made_of(user, LETTERS DIGITS "._-@+", 1, 128) ||
                                !text_equal(grant->header, "authorization")))
        return invalid("a user is 1 to 128 letters, digits or \"._-@+\", and needs the header "
                       "\"authorization\"");
    if (!header)
        return 0;

    grant->secret = read_header_value(json_string_value(secret), json_string_length(secret));
    if (!grant->secret)
        return invalid("the secret must be 1 to %d characters that a header can hold",
                       GRANT_MAX_SECRET);
    add_header(grant, grant->header, credential_value(grant, user));
    return 0;
}

static int read_extra_headers(const json_t *headers, struct grant *grant)
{
    if (headers && (!json_is_object(headers) || json_object_size(headers) > GRANT_MAX_HEADERS))
        return invalid("headers must be an object with up to %d entries", GRANT_MAX_HEADERS);
    const char *key;
    json_t *text;
    json_object_foreach ((json_t *)headers, key, text) {
        char name[HEADER_NAME_SIZE];
        if (!read_header_name(key, name))
            return invalid("a header's name must be 1 to 64 letters, digits or '-'");
        if (is_among(name, strlen(name), framing) || is_among(name, strlen(name), credentials) ||
            text_equal(name, grant->header))
            return invalid("headers cannot set %s", name);
        char *value = read_header_value(json_string_value(text), json_string_length(text));
        if (!value)
            return invalid("the value of %s must be 1 to %d characters that a header can hold",
                           name, GRANT_MAX_SECRET);
        add_header(grant, name, value);
    }
    return 0;
}

static int read_methods(const json_t *methods, struct grant *grant)
{
    if (!methods)
        return 0;
    if (json_array_size(methods) == 0 || json_array_size(methods) > MAX_METHODS)
        return invalid("methods must list 1 to %d methods, such as GET+HEAD", MAX_METHODS);
    grant->methods = text_copy("+");
    for (size_t i = 0; i < json_array_size(methods); i++) {
        const char *method = plain_string(json_array_get(methods, i));
        if (!text_made_of(method, "ABCDEFGHIJKLMNOPQRSTUVWXYZ-", 1, 24) ||
            text_equal(method, "TRACE") || text_equal(method, "CONNECT"))
            return invalid("methods are words such as GET+HEAD, and never TRACE or CONNECT");
        scoped_free char *before = grant->methods;
        grant->methods = text_format("%s%s+", before, method);
    }
    return 0;
}

static int read_path_prefix(const json_t *json, struct grant *grant)
{
    if (!json)
        return 0;
    const char *path = plain_string(json);
    if (!text_made_of(path, LETTERS DIGITS "/-._~%!$&'()*+,=:@", 1, URL_PATH_SIZE - 1) ||
        path[0] != '/' || path_escapes(path, strlen(path)))
        return invalid("path must be a prefix such as /v1/models, with no query and no \"..\"");
    size_t length = strlen(path);
    grant->path = text_format("%.*s", (int)(length - (path[length - 1] == '/')), path);
    return 0;
}

static int read_fields(const json_t *json, struct grant *grant)
{
    const char *id = plain_string(given(json, "id"));
    if (!grant_id_valid(id))
        return invalid("the id must be 1 to 64 letters, digits, '.', '_' or '-'");
    text_put(grant->id, sizeof grant->id, "%s", id);

    const char *upstream = plain_string(given(json, "upstream"));
    if (!upstream || !url_parse(upstream, &grant->upstream, NULL))
        return invalid("the upstream must be an http or https URL");

    if (read_credential(json, grant) < 0 || read_extra_headers(given(json, "headers"), grant) < 0 ||
        read_methods(given(json, "methods"), grant) < 0)
        return -1;
    return read_path_prefix(given(json, "path"), grant);
}

int grant_from_json(const json_t *json, struct grant *grant)
{
    *grant = (struct grant){0};
    if (read_fields(json, grant) == 0)
        return 0;
    grant_clear(grant);
    return -1;
}

void grant_clear(struct grant *grant)
{
    secret_free(grant->secret);
    for (size_t i = 0; i < grant->added_count; i++)
        secret_free(grant->added[i].value);
    free(grant->methods);
    free(grant->path);
    *grant = (struct grant){0};
}

bool grant_allows(const struct grant *grant, const char *method, const char *rest, size_t length,
                  bool upgrade)
{
    /* TRACE would echo the credential. */
    if (text_equal(method, "TRACE") || text_equal(method, "CONNECT"))
        return false;
    char word[32];
    if (grant->methods &&
        (upgrade || !text_put(word, sizeof word, "+%s+", method) || !strstr(grant->methods, word)))
        return false;
    return !grant->path || path_within(rest, length, grant->path);
}

bool grant_replaces_header(const struct grant *grant, const char *name, size_t length)
{
    for (size_t i = 0; i < grant->added_count; i++)
        if (same_name(name, length, grant->added[i].name))
            return true;
    return is_among(name, length, credentials) || is_among(name, length, also_replaced);
}

bool grant_refuses_header(const struct grant *grant, const char *name, size_t length)
{
    return grant->methods && is_among(name, length, method_overrides);
}

bool grant_secret_in(const struct grant *grant, const char *bytes, size_t length)
{
    if (!grant->secret || length == 0)
        return false;
    const char *encoded = text_after(grant->added[0].value, "Basic ");
    return memmem(bytes, length, grant->secret, strlen(grant->secret)) ||
           (encoded && *encoded && memmem(bytes, length, encoded, strlen(encoded)));
}
