/*
 * A grant's source is on this machine. The far end gets the value, and records as its source a
 * variable named after the grant's hash. sources/<that name> keeps the real source here, for the
 * next `start`. So the far end can ask again only for what the user has already granted to it, and
 * can never name a file or a command of its own choice. A file or a command is lent: it is read
 * again whenever the far end asks during an attached command.
 */
#include <sys/random.h>

#include "policy/encoding.h"
#include "policy/grant_spec.h"
#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/network.h"
#include "runtime/cli/remote/ssh_client.h"
#include "runtime/cli/remote/wire.h"
#include "runtime/host/secrets/lent.h"
#include "runtime/host/secrets/secrets.h"

#define MAX_SOURCE_SIZE 65536
#define ID_FILE "id"
#define ID_BYTES ((size_t)16)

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

/*
 * Two ssh clients may grant the same words to one account, and each must answer only for its own
 * key. A name resolves through sources/ alone, so an id that is lost or replaced breaks nothing.
 */
static int name_source(const struct machine *machine, const char *source, char hash[33])
{
    scoped_free char *id = read_file_at(machine->side.dir, ID_FILE, 2 * ID_BYTES, NULL);
    if (!text_made_of(id, LOWER_HEX, 2 * ID_BYTES, 2 * ID_BYTES)) {
        uint8_t random[ID_BYTES];
        if (getrandom(random, sizeof random, 0) < 0)
            return fail_errno(ERR_REMOTE_FAILED, "cannot make an id for this machine");
        id = reallocate(id, 2 * ID_BYTES + 1, 1);
        text_hex(random, sizeof random, id);
        if (replace_file_at(machine->side.dir, ID_FILE, id, strlen(id), false) < 0)
            return -1;
    }
    scoped_free char *salted = text_format("%s %s", id, source);
    name_by_hash(salted, hash);
    return 0;
}

static int send_secret(json_t *request, const struct machine *machine, const json_t *spec,
                       char **word)
{
    scoped_free char *source = json_dumps(spec, JSON_SORT_KEYS);
    scoped(secret_drop) char *secret = source ? grant_read_secret(spec) : NULL;
    scoped_fd sources = secret ? store_folder(&machine->side, "sources") : -1;
    char hash[33];
    if (sources < 0 || name_source(machine, source, hash) < 0)
        return -1;
    scoped_free char *name =
        text_format("%s%s", grant_spec_rotates(spec) ? LENT_PREFIX : SENT_PREFIX, hash);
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

/* The source that the user has granted under that name, or NULL. */
static json_t *source_of(const struct ssh_client *client, const char *name)
{
    const char *hash = text_after(name, LENT_PREFIX) ?: text_after(name, SENT_PREFIX);
    if (!text_made_of(hash, LOWER_HEX, 32, 32))
        return NULL;
    scoped_free char *path = text_format("sources/%s", hash);
    scoped_free char *source = read_file_at(client->machine->side.dir, path, MAX_SOURCE_SIZE, NULL);
    return source ? json_loads(source, 0, NULL) : NULL;
}

static bool verb_is(const struct args *args, const char *one, const char *other)
{
    return text_equal(args->verb->name, one) || text_equal(args->verb->name, other);
}

/* True when the request itself has a variable whose name starts so. */
static bool has_sent(const struct ssh_client *client, const char *start)
{
    scoped_free char *hex = allocate(strlen(start) + 1, 2);
    text_hex(start, strlen(start), hex);
    const json_t *variables = json_object_get(client->request, "env");
    for (size_t i = 0; i < json_array_size(variables); i++)
        if (text_after(json_string_value(json_array_get(variables, i)), hex))
            return true;
    return false;
}

bool secrets_are_lent(const struct args *args)
{
    return (verb_is(args, "run", "worker") && !args_has(args, "detach")) ||
           verb_is(args, "exec", "connect") || verb_is(args, "attach", "wait") ||
           verb_is(args, "dispatch", "forward") ||
           (verb_is(args, "logs", "journal") && args_has(args, "follow"));
}

char *secrets_lend(const char *name, void *context)
{
    const struct ssh_client *client = context;
    if (!secrets_are_lent(client->args) || !text_after(name, LENT_PREFIX))
        return NULL;
    /* These make their own space, which has no other keys. */
    if (verb_is(client->args, "run", "worker") && !has_sent(client, name))
        return NULL;
    json_auto_t *spec = source_of(client, name);
    return grant_spec_rotates(spec) ? grant_reread_secret(spec) : NULL;
}

static char *read_for_start(struct ssh_client *client, const char *name)
{
    json_auto_t *spec = source_of(client, name);
    if (grant_spec_rotates(spec) && text_after(name, LENT_PREFIX))
        client->fetched_lent_key = true;
    else if (grant_spec_rotates(spec))
        notice("the grant \"%s\" is from an earlier version, and its key is read only at a start. "
               "Grant it again to have it rotate.",
               grant_spec_text(spec, "id"));
    return spec ? grant_read_secret(spec) : NULL;
}

json_t *secrets_answer(struct ssh_client *client, const json_t *question)
{
    const char *name = json_string_value(json_object_get(question, "name")) ?: "";
    scoped(secret_drop) char *secret = verb_is(client->args, "start", "restart")
                                           ? read_for_start(client, name)
                                           : secrets_lend(name, client);
    return secret ? json_string(secret) ?: json_null() : json_null();
}

void secrets_explain(const struct ssh_client *client)
{
    if (!secrets_are_lent(client->args) &&
        (client->fetched_lent_key || has_sent(client, LENT_PREFIX)))
        notice("a key from file= or command= is read again only while a command from this machine, "
               "such as exec, is attached. At other times, `spacerun --host %s start SPACE` sends "
               "its present value.",
               client->machine->url);
}
