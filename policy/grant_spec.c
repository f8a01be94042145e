#include "policy/grant_spec.h"

#include <ctype.h>

#include "policy/git_urls.h"
#include "policy/github.h"
#include "policy/grant.h"
#include "policy/layout.h"
#include "policy/presets.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define MAX_SPEC_LENGTH 8192
#define FORM "id=ID,upstream=URL[,header=NAME,env=VAR|file=PATH|command=PROGRAM]"

/* No message here repeats a value: a user may have put the key itself where its source belongs. */
#define invalid(...) fail(ERR_INVALID_GRANT, __VA_ARGS__)

static const char *const keys[] = {"id",      "upstream", "header",  "env",  "file",
                                   "command", "ca",       "methods", "path", "user"};

const char *grant_spec_text(const json_t *spec, const char *key)
{
    return json_string_value(json_object_get(spec, key));
}

static size_t key_length(const char *field)
{
    size_t length = strspn(field, LETTERS "_");
    return field[length] == '=' ? length : 0;
}

/* A comma ends a value only where "word=" follows, so commands and paths can hold commas. */
static const char *field_end(const char *field)
{
    const char *end = strchrnul(field, ',');
    while (*end && end[1] && key_length(end + 1) == 0)
        end = strchrnul(end + 1, ',');
    return end;
}

static int read_field(json_t *spec, const char *field, const char *end)
{
    size_t length = key_length(field), known = 0;
    while (known < COUNT(keys) &&
           (strlen(keys[known]) != length || strncmp(keys[known], field, length) != 0))
        known++;
    if (known == COUNT(keys)) {
        if (length > 0 && length <= 16)
            error_set(ERR_INVALID_GRANT, "a grant has no field \"%.*s\"", (int)length, field);
        else
            error_set(ERR_INVALID_GRANT, "a grant's fields have the form key=value");
        return fail_hint("The form is " FORM "[,ca=FILE][,methods=GET+HEAD][,path=/PREFIX]. "
                         "The secret itself is never an argument.");
    }
    const char *value = field + length + 1;
    if (json_object_get(spec, keys[known]))
        return invalid("a grant has %s= twice", keys[known]);
    if (value == end)
        return invalid("a grant's %s= is empty", keys[known]);
    if (json_object_set_new(spec, keys[known], json_stringn(value, (size_t)(end - value))) < 0)
        return invalid("a grant's %s= is not UTF-8", keys[known]);
    return 0;
}

static int source_count(const json_t *spec)
{
    return !!json_object_get(spec, "env") + !!json_object_get(spec, "file") +
           !!json_object_get(spec, "command");
}

static void set_default(json_t *object, const char *key, const char *value)
{
    if (key && value && !json_object_get(object, key))
        json_object_set_new(object, key, json_string(value));
}

static void apply_preset(json_t *spec, const struct grant_preset *preset)
{
    set_default(spec, "preset", preset->name);
    set_default(spec, "id", preset->name);
    set_default(spec, "upstream", preset->upstream);
    if (!json_object_get(spec, "header"))
        set_default(spec, "user", preset->user);
    set_default(spec, "header", preset->header);
    if (source_count(spec) > 0)
        return;
    json_t *names = json_array();
    for (const char *const *name = preset->sources; *name; name++)
        json_array_append_new(names, json_string(*name));
    json_object_set_new(spec, "env", names);
}

static int read_variable(json_t *spec)
{
    const char *name = grant_spec_text(spec, "env");
    if (!name)
        return 0;
    if (!text_made_of(name, LETTERS DIGITS "_", 1, 256) || isdigit((unsigned char)name[0])) {
        error_set(ERR_INVALID_GRANT, "a grant's env= is not the name of a variable");
        return fail_hint("Write env=MODEL_KEY, with no $: the secret itself is never an argument.");
    }
    return json_object_set_new(spec, "env", json_pack("[s]", name));
}

static void read_methods(json_t *spec)
{
    const char *text = grant_spec_text(spec, "methods");
    if (!text)
        return;
    scoped_free char *copy = text_copy(text);
    for (char *letter = copy; *letter; letter++)
        *letter = (char)toupper((unsigned char)*letter);
    json_t *methods = json_array();
    for (char *rest = copy; rest;)
        json_array_append_new(methods, json_string(strsep(&rest, "+,")));
    json_object_set_new(spec, "methods", methods);
}

/* A shell expands no ~ after "file=", and the supervisor works in another folder. */
static int set_absolute(json_t *spec, const char *key, const char *path, const char *directory,
                        const char *home)
{
    if (!path || path[0] == '/')
        return 0;
    const char *in_home = text_after(path, "~/"), *base = in_home ? home : directory;
    if (!base || base[0] != '/' ||
        json_object_set_new(spec, key, json_sprintf("%s/%s", base, in_home ? in_home : path)) < 0)
        return invalid("cannot tell where the grant's %s= is: give an absolute path", key);
    return 0;
}

void grant_spec_tidy_upstream(json_t *spec, const struct url *url)
{
    if (strpbrk(grant_spec_text(spec, "upstream"), "@?#"))
        json_object_set_new(
            spec, "upstream",
            json_sprintf("%s://%s%s", url->tls ? "https" : "http", url->authority, url->path));
}

static int check_and_tidy(json_t *spec)
{
    if (!json_object_get(spec, "id") || !json_object_get(spec, "upstream")) {
        error_set(ERR_INVALID_GRANT, "a grant needs id= and upstream=");
        return fail_hint("The form is " FORM ", or a preset such as anthropic.");
    }
    if (source_count(spec) != (json_object_get(spec, "header") ? 1 : 0)) {
        error_set(ERR_INVALID_GRANT, "header= goes with exactly one of env=, file= and command=");
        return fail_hint("The form is " FORM ".");
    }
    json_auto_t *trial = json_copy(spec);
    if (source_count(spec) > 0)
        set_default(trial, "secret", PLACEHOLDER_KEY);
    scoped(grant_clear) struct grant grant = {0};
    if (grant_from_json(trial, &grant) < 0)
        return fail_context("invalid grant");
    /* A client folds these away before it sends the URL. */
    if (text_equal(grant.id, ".") || text_equal(grant.id, ".."))
        return invalid("a grant's id cannot be \"%s\"", grant.id);
    grant_spec_tidy_upstream(spec, &grant.upstream);
    return 0;
}

static int parse_into(json_t *spec, const char *text, const char *directory, const char *home)
{
    if (strlen(text) > MAX_SPEC_LENGTH)
        return invalid("a grant is at most %d bytes long", MAX_SPEC_LENGTH);
    const struct grant_preset *preset = NULL;
    if (key_length(text) == 0) {
        size_t length = strcspn(text, ",");
        scoped_free char *name = text_format("%.*s", (int)length, text);
        preset = grant_preset_find(name);
        if (!preset)
            return -1;
        text += length + (text[length] == ',');
    }
    while (*text) {
        const char *end = field_end(text);
        if (read_field(spec, text, end) < 0)
            return -1;
        text = end + (*end == ',');
    }
    if (preset)
        apply_preset(spec, preset);
    read_methods(spec);
    if (json_object_get(spec, "command"))
        set_default(spec, "directory", directory);
    if (read_variable(spec) < 0 ||
        set_absolute(spec, "file", grant_spec_text(spec, "file"), directory, home) < 0 ||
        set_absolute(spec, "ca", grant_spec_text(spec, "ca"), directory, home) < 0)
        return -1;
    return check_and_tidy(spec);
}

json_t *grant_spec_parse(const char *text, const char *directory, const char *home)
{
    json_auto_t *spec = json_object();
    return parse_into(spec, text, directory, home) < 0 ? NULL : json_incref(spec);
}

bool grant_spec_rotates(const json_t *spec)
{
    return grant_spec_text(spec, "file") || grant_spec_text(spec, "command");
}

int grant_spec_find(const json_t *specs, const char *id)
{
    for (size_t i = 0; i < json_array_size(specs); i++)
        if (text_equal(grant_spec_text(json_array_get(specs, i), "id"), id))
            return (int)i;
    return -1;
}

const struct grant_preset *grant_spec_preset(const json_t *spec)
{
    const char *name = grant_spec_text(spec, "preset");
    return name && grant_id_valid(grant_spec_text(spec, "id")) ? grant_preset_find(name) : NULL;
}

char *grant_spec_window_url(const json_t *spec)
{
    return text_format("http://gatekeeper:%d" WINDOW_PREFIX "%s", WINDOW_PORT,
                       grant_spec_text(spec, "id"));
}

void grant_spec_add_environment(const json_t *spec, json_t *env)
{
    const struct grant_preset *preset = grant_spec_preset(spec);
    const char *upstream = grant_spec_text(spec, "upstream");
    struct url url;
    if (!preset || !upstream || !url_parse(upstream, &url, NULL))
        return;

    scoped_free char *window = grant_spec_window_url(spec);
    const char *first = preset->url_variables[0];
    const char *base = (first ? grant_spec_text(env, first) : NULL) ?: window;
    for (const char *const *variable = preset->url_variables; *variable; variable++)
        set_default(env, *variable, base);
    scoped_free char *graphql = text_format("%s/graphql", base);
    set_default(env, preset->graphql_variable, graphql);
    for (const char *const *variable = preset->key_variables; *variable; variable++)
        set_default(env, *variable, PLACEHOLDER_KEY);
    set_default(env, preset->upstream_variable, url.path[0] ? upstream : url.host);
    if (text_equal(preset->name, GH_PRESET) && text_equal(base, window))
        gh_add_environment(&url, env);
    if (preset->rewrites_git)
        git_urls_add(env, &url, grant_spec_text(spec, "path"), window);
}

void grant_spec_add_for_gh(const json_t *spec, json_t *env)
{
    const struct grant_preset *preset = grant_spec_preset(spec);
    struct url url;
    if (preset && preset->rewrites_git && gh_is_set_up(env) &&
        url_parse(grant_spec_text(spec, "upstream"), &url, NULL))
        git_urls_add_for_gh(env, &url, grant_spec_text(spec, "path"));
}
