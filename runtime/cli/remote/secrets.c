/*
 * A grant's source is on this machine. The far end gets the value, and records as its source a
 * variable named after the grant's hash. sources/<that name> keeps the real source here, for the
 * next `start`. So the far end can ask again only for what the user has already granted to it, and
 * can never name a file or a command of its own choice.
 */
#include "runtime/host/secrets/secrets.h"
#include "policy/encoding.h"
#include "policy/grant_spec.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/network.h"
#include "runtime/cli/remote/ssh_client.h"
#include "runtime/cli/remote/wire.h"

#define MAX_SOURCE_SIZE 65536

static void secret_drop(char **secret)
{
    secret_free(*secret);
}

static void append(char **word, const char *before, const char *value)
{
    if (!value)
        return;
    scoped_free char *start = *word;
    *word = text_format("%s%s%s", start, before, value);
}

static int send_secret(json_t *request, const struct machine *machine, const json_t *spec,
                       char **word)
{
    scoped_free char *source = json_dumps(spec, JSON_SORT_KEYS);
    scoped(secret_drop) char *secret = source ? grant_read_secret(spec) : NULL;
    scoped_fd sources = secret ? store_folder(&machine->side, "sources") : -1;
    if (sources < 0)
        return -1;
    char hash[33];
    name_by_hash(source, hash);
    scoped_free char *name = text_format(SENT_PREFIX "%s", hash);
    request_add_variable(request, name, secret);
    append(word, ",env=", name);
    return replace_file_at(sources, hash, source, strlen(source), false);
}

int secrets_add_grant(json_t *request, const struct machine *machine, const char *prefix,
                      const char *grant)
{
    json_auto_t *spec = grant_from_option(grant);
    if (!spec)
        return -1;
    const char *preset = grant_spec_text(spec, "preset"), *ca = grant_spec_text(spec, "ca");
    scoped_free char *word = text_format("%s%s%s", prefix, preset ?: "", preset ? "," : "");
    append(&word, "id=", grant_spec_text(spec, "id"));
    append(&word, ",upstream=", grant_spec_text(spec, "upstream"));
    append(&word, ",header=", grant_spec_text(spec, "header"));
    append(&word, ",user=", grant_spec_text(spec, "user"));
    append(&word, ",path=", grant_spec_text(spec, "path"));
    const json_t *methods = json_object_get(spec, "methods");
    for (size_t i = 0; i < json_array_size(methods); i++)
        append(&word, i == 0 ? ",methods=" : "+", json_string_value(json_array_get(methods, i)));
    if (json_object_get(spec, "header") && send_secret(request, machine, spec, &word) < 0)
        return -1;
    append(&word, ",ca=", ca ? "" : NULL);
    request_add_word(request, word);
    return ca ? request_add_file(request, ca, true) : 0;
}

json_t *secrets_answer(const struct ssh_client *client, const json_t *question)
{
    const char *verb = client->args->verb->name;
    const char *name = json_string_value(json_object_get(question, "name"));
    const char *hash = name ? text_after(name, SENT_PREFIX) : NULL;
    json_auto_t *spec = NULL;
    if ((text_equal(verb, "start") || text_equal(verb, "restart")) &&
        text_made_of(hash, LOWER_HEX, 32, 32)) {
        scoped_free char *path = text_format("sources/%s", hash);
        scoped_free char *source =
            read_file_at(client->machine->side.dir, path, MAX_SOURCE_SIZE, NULL);
        spec = source ? json_loads(source, 0, NULL) : NULL;
    }
    scoped(secret_drop) char *secret = spec ? grant_read_secret(spec) : NULL;
    return secret ? json_string(secret) ?: json_null() : json_null();
}
