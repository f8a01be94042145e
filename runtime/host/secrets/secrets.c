/* No error here holds any part of a value, nor of what a command wrote to its standard output. */
#include "runtime/host/secrets/secrets.h"

#include <sys/stat.h>

#include "policy/certificates.h"
#include "policy/encoding.h"
#include "policy/grant.h"
#include "policy/grant_spec.h"
#include "policy/parent_proxy.h"
#include "policy/rules.h"
#include "runtime/base/io.h"
#include "runtime/base/json.h"
#include "runtime/base/notice.h"
#include "runtime/base/saved_text.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/secrets/lent.h"

#define SOURCE_LIMIT 65536
#define PROMPT_TIMEOUT_MS 300000 /* time to unlock a password manager */
#define REREAD_TIMEOUT_MS 25000  /* less than the supervisor waits for a lent key */

static char *tidy(const char *text, size_t length, const char *source)
{
    text = grant_secret_trim(text, &length);
    if (grant_secret_valid(text, length))
        return text_format("%.*s", (int)length, text);
    if (length == 0)
        error_set(ERR_SECRET_UNAVAILABLE, "%s is empty", source);
    else
        error_set(ERR_SECRET_UNAVAILABLE, "%s is not one line of up to %d plain characters", source,
                  GRANT_MAX_SECRET);
    error_set_hint("It must be the key and nothing else.");
    return NULL;
}

/* After env=$KEY, the "name" is the key, which must not go into a log. */
static bool is_a_value(const char *text)
{
    for (char **entry = environ; entry && *entry; entry++)
        if (strchr(*entry, '=') && text_equal(strchr(*entry, '=') + 1, text))
            return true;
    return false;
}

static json_t *sent_keys;

bool secret_keep_if_sent(const char *name, const char *value)
{
    if (!text_after(name, SENT_PREFIX))
        return false;
    sent_keys = sent_keys ?: json_object();
    json_object_set_new(sent_keys, name, json_string_nocheck(value));
    return true;
}

static char *from_variable(const json_t *names)
{
    for (size_t i = 0; i < json_array_size(names); i++) {
        const char *name = json_string_value(json_array_get(names, i));
        const char *value = name ? grant_spec_text(sent_keys, name) ?: getenv(name) : NULL;
        if (value && *value)
            return tidy(value, strlen(value), name);
    }
    const char *first = json_string_value(json_array_get(names, 0));
    if (first && is_a_value(first)) {
        error_set(ERR_SECRET_UNAVAILABLE, "env= has the value of a variable, and not its name");
        error_set_hint("Write env=MODEL_KEY, with no $.");
        return NULL;
    }
    error_set(ERR_SECRET_UNAVAILABLE, "the variable %s is not set, or is empty",
              first ? first : "");
    error_set_hint("Export it, or name another source with env=VAR, file=PATH or command=PROGRAM.");
    return NULL;
}

static int open_regular(const char *path)
{
    scoped_fd fd = open(path, O_RDONLY | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (fd < 0 || fstat(fd, &status) < 0)
        return -1;
    errno = S_ISDIR(status.st_mode) ? EISDIR : ESPIPE;
    return S_ISREG(status.st_mode) ? fd_take(&fd) : -1;
}

static char *from_file(const char *path)
{
    scoped_fd fd = open_regular(path);
    size_t length;
    scoped_free char *text = fd < 0 ? NULL : read_all(fd, SOURCE_LIMIT, &length);
    if (!text) {
        if (errno == ESPIPE)
            error_set(ERR_SECRET_UNAVAILABLE, "%s is not a regular file", path);
        else
            error_set_errno(ERR_SECRET_UNAVAILABLE, "cannot read %s", path);
        error_set_hint("file= names a file that holds the key. For a program, use command=.");
        return NULL;
    }
    scoped_free char *decoded = userfile_decode(path, text, length);
    explicit_bzero(text, length);
    if (!decoded) {
        fail_as(ERR_SECRET_UNAVAILABLE);
        return NULL;
    }
    const char *line = userfile_trim(decoded);
    char *secret = tidy(line, strlen(line), path);
    explicit_bzero(decoded, 2 * (length + 1));
    return secret;
}

static int command_start(const json_t *spec, struct program program, struct secret_command *command)
{
    const char *directory = grant_spec_text(spec, "directory");
    command->argv[0] = "/bin/sh";
    command->argv[1] = "-c";
    command->argv[2] = grant_spec_text(spec, "command");
    program.argv = command->argv;
    program.directory = directory && access(directory, X_OK) == 0 ? directory : "/";
    program.output_limit = SOURCE_LIMIT;
    return process_start(&program, &command->process);
}

int secret_command_start(const json_t *spec, const json_t *environment,
                         struct secret_command *command)
{
    scoped_free char **env = allocate(json_array_size(environment) + 1, sizeof *env);
    for (size_t i = 0; i < json_array_size(environment); i++)
        env[i] = (char *)json_string_value(json_array_get(environment, i));
    /* Nobody reads its complaints, and a full pipe would stop it. */
    scoped_fd nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return command_start(spec, (struct program){.env = env, .error_fd = nowhere}, command);
}

/* A process of its own may wait for a slow link, as a command may. */
int secret_borrow_start(const json_t *spec, int space_dir, struct secret_command *command)
{
    command->argv[0] = "/proc/self/exe";
    command->argv[1] = BORROW_OPTION;
    command->argv[2] = lent_name(spec);
    return process_start(&(struct program){.argv = command->argv,
                                           .env = (char *const[]){NULL},
                                           .directory = FD_PATH(space_dir),
                                           .output_limit = SOURCE_LIMIT},
                         &command->process);
}

char *secret_command_finish(struct secret_command *command)
{
    int status = process_finish(&command->process);
    const struct process_stream *out = &command->process.out;
    if (status == 0)
        return tidy(out->text, out->length, "the output of its command");
    if (status > 0)
        error_set(ERR_SECRET_UNAVAILABLE, "its command ended with status %d", status);
    fail_as(ERR_SECRET_UNAVAILABLE);
    error_set_hint("The command runs with sh -c, and must print the key and exit with 0.");
    return NULL;
}

static char *from_command(const json_t *spec, struct program program)
{
    struct secret_command command = {0};
    char *secret =
        command_start(spec, program, &command) < 0 ? NULL : secret_command_finish(&command);
    process_clear(&command.process);
    return secret;
}

static char *read_secret(const json_t *spec, struct program program)
{
    char *secret;
    if (grant_spec_text(spec, "command"))
        secret = from_command(spec, program);
    else if (grant_spec_text(spec, "file"))
        secret = from_file(grant_spec_text(spec, "file"));
    else
        secret = from_variable(json_object_get(spec, "env"));
    if (!secret)
        error_add_context("no secret for the grant \"%s\"", grant_spec_text(spec, "id"));
    return secret;
}

char *grant_read_secret(const json_t *spec)
{
    return read_secret(spec, (struct program){.error_fd = STDERR_FILENO,
                                              .timeout_ms = PROMPT_TIMEOUT_MS,
                                              .may_prompt = true});
}

char *grant_reread_secret(const json_t *spec)
{
    scoped_fd nowhere = open("/dev/null", O_WRONLY | O_CLOEXEC);
    return read_secret(spec,
                       (struct program){.error_fd = nowhere, .timeout_ms = REREAD_TIMEOUT_MS});
}

bool grant_secret_rotates(const json_t *spec)
{
    return grant_spec_rotates(spec) || lent_name(spec);
}

int certificates_open(const char *path)
{
    int fd = path ? open_regular(path) : -1;
    for (size_t i = 0; !path && fd < 0 && system_bundles[i]; i++)
        fd = open_regular(system_bundles[i]);
    return fd;
}

static int check_certificates(const char *path, const char *origin)
{
    scoped_fd fd = certificates_open(path);
    scoped_free char *text = fd < 0 ? NULL : read_all(fd, CERTIFICATES_LIMIT, NULL);
    if (!text)
        error_set_errno(ERR_INVALID_GRANT, "cannot read the certificates in %s (%s)", path, origin);
    else if (!strstr(text, "CERTIFICATE-----"))
        error_set(ERR_INVALID_GRANT, "%s (%s) holds no certificate", path, origin);
    else
        return 0;
    return fail_hint("Name a file of certificates in PEM form.");
}

static int read_grant(const json_t *spec, json_t *secrets)
{
    const char *ca = grant_spec_text(spec, "ca"), *upstream = grant_spec_text(spec, "upstream");
    const char *host_ca = grant_spec_text(secrets, "caFile");
    if (ca && check_certificates(ca, "the grant's ca=") < 0)
        return -1;
    if (!ca && host_ca && upstream && strncasecmp(upstream, "https:", 6) == 0 &&
        check_certificates(host_ca, "SSL_CERT_FILE") < 0)
        return -1;
    if (!grant_spec_text(spec, "header"))
        return 0;
    char *secret = grant_read_secret(spec);
    if (!secret)
        return -1;
    json_object_set_new(json_object_get(secrets, "grants"), grant_spec_text(spec, "id"),
                        json_string(secret));
    secret_free(secret);
    return 0;
}

/* The lower-case name wins, as it does for curl. */
static json_t *host_setting(const char *lower, const char *upper)
{
    const char *value = getenv(lower);
    value = value && *value ? value : getenv(upper);
    return value && *value ? json_text(value) : NULL;
}

static json_t *host_ca_file(void)
{
    const char *path = getenv("SSL_CERT_FILE");
    if (!path || !*path)
        return NULL;
    scoped_free char *directory = path[0] == '/' ? NULL : getcwd(NULL, 0);
    return directory ? json_sprintf("%s/%s", directory, path) : json_text(path);
}

static json_t *whole_environment(void)
{
    json_t *environment = json_array();
    for (char **entry = environ; entry && *entry; entry++)
        json_array_append_new(environment, json_string(*entry));
    return environment;
}

static int check_parent_proxy(const struct space_network *network, const json_t *secrets)
{
    const char *proxy = grant_spec_text(secrets, "proxy");
    bool goes_out = !rules_are_closed(network->rules) || json_array_size(network->grants) > 0;
    return proxy && goes_out ? parent_proxy_parse(proxy, &(struct url){0}, NULL) : 0;
}

/* {grants: {id: secret}, environment?, proxy?, noProxy?, caFile?} */
json_t *network_read_secrets(const struct space_network *network, bool strict)
{
    json_auto_t *secrets = json_pack(
        "{s:{}, s:o*, s:o*, s:o*}", "grants", "proxy",
        host_setting("https_proxy", "HTTPS_PROXY") ?: host_setting("all_proxy", "ALL_PROXY"),
        "noProxy", host_setting("no_proxy", "NO_PROXY"), "caFile", host_ca_file());
    if (check_parent_proxy(network, secrets) < 0) {
        if (strict)
            return NULL;
        notice("%s, so connections will fail", last_error()->message);
    }
    size_t index;
    const json_t *spec;
    json_array_foreach (network->grants, index, spec) {
        if (grant_spec_text(spec, "command") && !json_object_get(secrets, "environment"))
            json_object_set_new(secrets, "environment", whole_environment());
        if (read_grant(spec, secrets) == 0)
            continue;
        if (strict)
            return NULL;
        notice("%s; that grant needs access, and the window refuses it", last_error()->message);
    }
    return json_incref(secrets);
}

json_t *network_secret_paths(const struct space_network *network)
{
    json_t *paths = json_array();
    size_t index;
    const json_t *spec;
    json_array_foreach (network->grants, index, spec) {
        const char *file = grant_spec_text(spec, "file");
        scoped_free char *real = file ? realpath(file, NULL) : NULL;
        if (file)
            json_array_append_new(paths, json_string(file));
        if (real && !text_equal(real, file))
            json_array_append_new(paths, json_string(real));
    }
    return paths;
}
