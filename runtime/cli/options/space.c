/* From the options of a space to its record. Everything is checked here, before anything exists. */
#include <sys/random.h>

#include "policy/labels.h"
#include "policy/units.h"
#include "runtime/base/clock.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/files.h"
#include "runtime/client/code/code.h"
#include "runtime/client/content/image.h"
#include "runtime/client/content/tools.h"
#include "runtime/client/space/ro_mounts.h"
#include "runtime/client/space/start_stop.h"
#include "runtime/sandbox/gate.h"
#include "runtime/supervisor/egress/egress.h"

#define MIB (1024ULL * 1024)
#define LIST_LIMIT 256        /* labels, and ports */
#define VARIABLE_LIMIT 131000 /* the kernel executes nothing with a longer string */

static int add_labels(const struct store *store, const struct args *args, json_t *record)
{
    char id[SPACE_ID_LENGTH + 1], now[ISO_TIME_SIZE];
    unsigned char random[SPACE_ID_LENGTH / 2];
    if (getrandom(random, sizeof random, 0) < 0)
        return fail_errno(ERR_SANDBOX_FAILED, "cannot get random bytes");
    text_hex(random, sizeof random, id);
    iso_time_now(now);
    json_t *labels = json_pack("{s:s, s:s, s:s, s:s, s:s}", LABEL_PREFIX, "true",
                               LABEL_PREFIX ".id", id, LABEL_PREFIX ".role", "space",
                               LABEL_PREFIX ".owner", store->owner, LABEL_PREFIX ".created", now);
    json_object_set_new(record, "labels", labels);

    if (args_count(args, "label") > LIST_LIMIT)
        return fail(ERR_INVALID_LABEL, "a space takes up to %d labels", LIST_LIMIT);
    for (size_t i = 0; i < args_count(args, "label"); i++) {
        scoped_free char *key = text_copy(args_value_at(args, "label", i));
        char *value = key;
        strsep(&value, "=");
        if (label_set(labels, key, value ? value : "") < 0)
            return -1;
    }
    static const char *const own_flags[] = {"id", "name", "created"};
    for (size_t i = 0; i < COUNT(own_flags); i++) {
        scoped_free char *key = text_format(LABEL_PREFIX ".%s", own_flags[i]);
        if (args_has(args, own_flags[i]) &&
            label_set(labels, key, args_value(args, own_flags[i])) < 0)
            return -1;
    }
    if (!text_equal(label_get(labels, "owner"), store->owner))
        return fail(ERR_INVALID_OWNER, "the owner is set with --owner, not with a label");
    if (!text_equal(label_get(labels, "role"), "space"))
        return fail(ERR_INVALID_ROLE, "the role of a space is 'space'");
    json_object_set_new(record, "workdir", json_sprintf("/spaces/%s", label_get(labels, "id")));
    return 0;
}

int env_from_options(const struct args *args, json_t *env)
{
    for (size_t i = 0; i < args_count(args, "env"); i++) {
        scoped_free char *name = text_copy(args_value_at(args, "env", i));
        char *given = name;
        strsep(&given, "=");
        const char *value = given ? given : getenv(name);
        if (!*name || strpbrk(name, " \t\r\n"))
            return fail(ERR_INVALID_OPTION, "-e takes NAME=VALUE or NAME, and '%s' is no name",
                        name);
        if (!value) {
            error_set(ERR_INVALID_OPTION, "-e %s: that variable is not set", name);
            return fail_hint("Export it first, or give its value: -e %s=VALUE", name);
        }
        if (strlen(name) + strlen(value) > VARIABLE_LIMIT ||
            json_object_set_new(env, name, json_string(value)) < 0)
            return fail(ERR_INVALID_OPTION, "-e %s: a variable must be UTF-8, and up to %d bytes",
                        name, VARIABLE_LIMIT);
    }
    return 0;
}

static int add_command(char *const *command, json_t *record)
{
    json_t *words = json_array();
    json_object_set_new(record, "command", words);
    for (; command && *command; command++)
        if (json_array_append_new(words, json_string(*command)) < 0)
            return fail(ERR_INVALID_COMMAND, "a command that is recorded must be UTF-8");
    return 0;
}

static const struct {
    const char *flag, *key;
    bool is_size;
    uint64_t standard, min, max; /* a standard of 0 is no limit */
} limit_options[] = {
    {"memory", "memoryBytes", true, 4096 * MIB, 8 * MIB, 0},
    {"pids-limit", "pids", false, 512, 4, 4194304},
    {"tmp-size", "tmpBytes", true, 256 * MIB, 4096, 0},
    {"disk", "diskBytes", true, 0, MIB / 16, 0},
};

static int add_cpus(const char *text, json_t *limits)
{
    char *end = NULL;
    double cpus = text_made_of(text, DIGITS ".", 1, 12) ? strtod(text, &end) : 0;
    if (!end || *end || cpus < 0.01 || cpus > 4096)
        return fail(ERR_INVALID_OPTION, "--cpus: '%s' is not a number from 0.01 to 4096", text);
    json_object_set_new(limits, "cpus", json_real(cpus));
    return json_array_append_new(json_object_get(limits, "asked"), json_string("cpus"));
}

static int add_limits(const struct args *args, json_t *record)
{
    json_t *limits = json_pack("{s:n, s:n, s:[]}", "cpus", "cpuSeconds", "asked");
    json_object_set_new(record, "limits", limits);
    for (size_t i = 0; i < COUNT(limit_options); i++) {
        const char *flag = limit_options[i].flag, *text = args_value(args, flag);
        uint64_t value = limit_options[i].standard, min = limit_options[i].min;
        if (text &&
            (limit_options[i].is_size ? parse_size(text, &value)
                                      : parse_count(text, min, limit_options[i].max, &value)) < 0)
            return fail_context("--%s", flag);
        if (text && value < min)
            return fail(i == 0 ? ERR_INVALID_MEMORY_LIMIT : ERR_INVALID_OPTION,
                        "--%s must be at least %s", flag, format_size(min, (char[SIZE_TEXT]){0}));
        if (text)
            json_array_append_new(json_object_get(limits, "asked"),
                                  json_string(limit_options[i].key));
        json_object_set_new(limits, limit_options[i].key,
                            value ? json_integer((json_int_t)value) : json_null());
    }
    return args_has(args, "cpus") ? add_cpus(args_value(args, "cpus"), limits) : 0;
}

static int add_ports(const struct args *args, json_t *record)
{
    json_t *ports = json_array();
    json_object_set_new(record, "publish", ports);
    if (args_count(args, "publish") > LIST_LIMIT)
        return fail(ERR_INVALID_OPTION, "a space takes up to %d -p options", LIST_LIMIT);
    for (size_t i = 0; i < args_count(args, "publish"); i++) {
        const char *given = args_value_at(args, "publish", i),
                   *local = text_after(given, "127.0.0.1:");
        scoped_free char *outside = text_copy(local ? local : given);
        char *inside = outside;
        strsep(&inside, ":");
        uint64_t host_port, port;
        if (parse_count(outside, 1, 65535, &host_port) < 0 ||
            parse_count(inside ? inside : outside, 1, 65535, &port) < 0) {
            error_add_context("-p %s", given);
            return fail_hint("Write -p PORT or -p HOSTPORT:PORT. It listens on 127.0.0.1 only.");
        }
        json_array_append_new(
            ports, json_pack("{s:i, s:i}", "hostPort", (int)host_port, "port", (int)port));
    }
    return 0;
}

static int add_conditions(const struct args *args, json_t *record)
{
    const char *grade = args_value(args, "require-grade"), *idle = args_value(args, "idle-stop");
    if (grade && !text_equal(grade, "strong") && !text_equal(grade, "basic"))
        return fail(ERR_INVALID_OPTION, "--require-grade is strong or basic, not '%s'", grade);
    if (grade)
        json_object_set_new(record, "requireGrade", json_string(grade));
    int64_t idle_ms = 0;
    if (idle && parse_duration(idle, &idle_ms) < 0)
        return fail_context("--idle-stop");
    if (idle_ms)
        json_object_set_new(record, "idleStopMs", json_integer(idle_ms));
    uid_t host_id;
    if (host_id_pick(&host_id) < 0)
        return -1;
    return host_id ? json_object_set_new(record, "hostId", json_integer(host_id)) : 0;
}

/* The part that needs only the store's path. */
static json_t *describe(const struct store *store, struct args *args, char *const *command)
{
    json_auto_t *record = json_pack("{s:i, s:{}}", "format", STORE_FORMAT, "env");
    if (userfile_expand(args) < 0 || add_labels(store, args, record) < 0 ||
        add_command(command, record) < 0 ||
        env_from_options(args, json_object_get(record, "env")) < 0 ||
        add_limits(args, record) < 0 || add_ports(args, record) < 0 ||
        add_conditions(args, record) < 0 ||
        json_object_set_new(record, "network", network_from_options(args)) < 0 ||
        ro_mounts_from_options(store, args, record) < 0 ||
        transfer_plan(store, record, args_value(args, "project"), args_has(args, "clean")) < 0)
        return NULL;
    return json_incref(record);
}

static int add_content(const struct store *store, const struct args *args, json_t *record)
{
    const char *image = args_value(args, "image"), *tools = args_value(args, "tools");
    if (image && json_object_set_new(record, "image", image_for_record(store, image)) < 0)
        return -1;
    return tools ? json_object_set_new(record, "tools", tools_for_record(store, tools)) : 0;
}

/* So that a kernel which cannot run any space is left with no state folder. */
static int try_sandbox(void)
{
    struct sandbox gate;
    int result = gate_start_alone("corridor", &gate);
    sandbox_end(&gate);
    return result;
}

json_t *record_and_store_from_options(struct store *store, struct args *args, char *const *command,
                                      json_t **secrets)
{
    scoped(store_close) struct store planned = STORE_INIT;
    json_auto_t *record = store_locate(&planned, args_value(args, "owner")) < 0
                              ? NULL
                              : describe(&planned, args, command);
    if (!record || !(*secrets = network_read_secrets(json_object_get(record, "network"), true)) ||
        (access(planned.path, F_OK) < 0 && try_sandbox() < 0) ||
        store_open(store, planned.owner) < 0 || add_content(store, args, record) < 0)
        return NULL;
    return json_incref(record);
}
