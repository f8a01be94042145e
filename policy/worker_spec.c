#include "policy/worker_spec.h"

#include <ctype.h>
#include <stddef.h>

#include "policy/envelope.h"
#include "policy/layout.h"
#include "policy/path.h"
#include "policy/rules.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define YEAR_MS (365ULL * 24 * 3600 * 1000)
#define DEFAULT_GRACE_MS 2000
#define LIST_LIMIT 256

/* The objects of a spec, and the keys of each. A misspelt key would drop a rule in silence. */
static const struct {
    const char *path, *keys;
} sections[] = {
    {"", "workspaceId kind executionGranted risk component requiredSchemas supportedSchemas "
         "allowedCapabilities limits cancel probe"},
    {"component", "id path digest"},
    {"limits", "messageBytes outputBytes wallClockMs cpuMs concurrency queue"},
    {"limits.queue", "capacity high low"},
    {"cancel", "graceMs signalGraceMs"},
    {"probe", "rows bytes"},
};

#define AT(field) offsetof(struct worker_spec, field)
static const struct number {
    const char *path;
    size_t offset;
    uint64_t min, max;
} numbers[] = {
    {"limits.messageBytes", AT(message_bytes), 1, 64 << 20},
    {"limits.outputBytes", AT(output_bytes), 1, (1ULL << 53) - 1},
    {"limits.wallClockMs", AT(wall_clock_ms), 1, YEAR_MS},
    {"limits.cpuMs", AT(cpu_ms), 1, YEAR_MS},
    {"limits.concurrency", AT(concurrency), 1, 4096},
    {"limits.queue.capacity", AT(queue_capacity), 1, 1 << 20},
    {"limits.queue.high", AT(queue_high), 1, 1 << 20},
    {"limits.queue.low", AT(queue_low), 0, 1 << 20},
    {"cancel.graceMs", AT(grace_ms), 0, YEAR_MS},
    {"cancel.signalGraceMs", AT(signal_grace_ms), 0, YEAR_MS},
    {"probe.rows", AT(probe_rows), 0, (1ULL << 53) - 1},
    {"probe.bytes", AT(probe_bytes), 0, 1 << 30},
};

/* By a dotted path. A null counts as absent. */
static const json_t *find(const json_t *json, const char *path)
{
    while (*path) {
        size_t length = strcspn(path, ".");
        json = json_object_getn(json, path, length);
        path += length + (path[length] == '.');
    }
    return json_is_null(json) ? NULL : json;
}

static int check_keys(const json_t *section, const char *path, const char *keys)
{
    if (section && !json_is_object(section))
        return fail(ERR_INVALID_WORKER_SPEC, "\"%s\" must be an object", path);
    scoped_free char *known = text_format(" %s ", keys);
    const char *key;
    const json_t *value;
    json_object_foreach ((json_t *)section, key, value) {
        scoped_free char *word = text_format(" %s ", key);
        if (strchr(key, ' ') || !strstr(known, word)) {
            error_set(ERR_INVALID_WORKER_SPEC, "unknown key \"%s%s%s\"", path, *path ? "." : "",
                      key);
            return fail_hint("The keys here are: %s.", keys);
        }
    }
    return 0;
}

static int read_number(const json_t *json, const struct number *number, struct worker_spec *spec)
{
    const json_t *value = find(json, number->path);
    bool optional = text_after(number->path, "cancel.") ||
                    (text_after(number->path, "probe.") && !spec->inspection);
    if (!value && optional)
        return 0;
    double given = json_is_number(value) ? json_number_value(value) : -1;
    if (given < (double)number->min || given > (double)number->max ||
        given != (double)(uint64_t)given)
        return fail(ERR_INVALID_WORKER_SPEC, "\"%s\" %s be a whole number from %ju to %ju%s",
                    number->path, value ? "must" : "is missing, and must", (uintmax_t)number->min,
                    (uintmax_t)number->max, json_is_string(value) ? ", without quotes" : "");
    *(uint64_t *)((char *)spec + number->offset) = (uint64_t)given;
    return 0;
}

static int read_text(const json_t *json, const char *path, const char **text)
{
    const char *value = envelope_text(find(json, path));
    if (!value)
        return fail(ERR_INVALID_WORKER_SPEC, "\"%s\" must be a string of 1 to %d bytes", path,
                    ENVELOPE_TEXT_LIMIT);
    *text = value;
    return 0;
}

static int read_list(const json_t *json, const char *path, bool of_schemas, const json_t **list)
{
    *list = find(json, path);
    if (*list && (!envelope_text_list(*list) || json_array_size(*list) > LIST_LIMIT))
        return fail(ERR_INVALID_WORKER_SPEC, "\"%s\" must be an array of up to %d names", path,
                    LIST_LIMIT);
    for (size_t i = 0; of_schemas && i < json_array_size(*list); i++) {
        const char *schema = json_string_value(json_array_get(*list, i));
        if (schema_is_reserved(schema))
            return fail(ERR_INVALID_WORKER_SPEC,
                        "\"%s\" lists \"%s\", which belongs to the protocol itself", path, schema);
    }
    return 0;
}

static int read_component(const json_t *json, struct worker_spec *spec)
{
    const json_t *path = find(json, "component.path"), *digest = find(json, "component.digest");
    spec->component_path = json_string_value(path);
    spec->component_digest = json_string_value(digest);
    if ((path || digest) && (!spec->component_path || spec->component_path[0] != '/'))
        return fail(ERR_INVALID_WORKER_SPEC,
                    "\"component.path\" must be the file's absolute path in the space");
    if (digest && text_after(spec->component_digest ? spec->component_digest : "", "sha256:"))
        spec->component_digest += strlen("sha256:");
    if (digest && !text_made_of(spec->component_digest, LOWER_HEX "ABCDEF", 64, 64))
        return fail(ERR_INVALID_WORKER_SPEC,
                    "\"component.digest\" must be the 64 hex digits of a SHA-256");
    return read_text(json, "component.id", &spec->component_id);
}

static int read_permission(const json_t *json, struct worker_spec *spec)
{
    const char *kind = NULL, *risk = "normal";
    if (read_text(json, "kind", &kind) < 0)
        return -1;
    if (!text_equal(kind, "tool") && !text_equal(kind, "plugin")) {
        error_set(ERR_SKILL_EXECUTION_RECLASSIFY, "a component of kind \"%s\" does not run", kind);
        return fail_hint("Review it as code, and give it the kind \"tool\" or \"plugin\".");
    }
    if (!json_is_true(find(json, "executionGranted"))) {
        error_set(ERR_EXECUTION_GRANT_REQUIRED, "the spec does not grant execution");
        return fail_hint("Set \"executionGranted\": true once the user has agreed.");
    }
    if (find(json, "risk"))
        risk = json_string_value(find(json, "risk"));
    spec->high_risk = text_equal(risk, "high");
    if (!spec->high_risk && !text_equal(risk, "normal") && !text_equal(risk, "low"))
        return fail(ERR_INVALID_WORKER_SPEC, "\"risk\" must be \"low\", \"normal\" or \"high\"");
    return 0;
}

int worker_spec_read(const json_t *json, struct worker_spec *spec)
{
    *spec = (struct worker_spec){.workspace_id = "",
                                 .grace_ms = DEFAULT_GRACE_MS,
                                 .signal_grace_ms = DEFAULT_GRACE_MS,
                                 .inspection = find(json, "probe") != NULL};
    int named = read_text(json, "workspaceId", &spec->workspace_id);
    for (size_t i = 0; i < COUNT(sections); i++)
        if (check_keys(find(json, sections[i].path), sections[i].path, sections[i].keys) < 0)
            return -1;
    if (named < 0 || read_permission(json, spec) < 0 || read_component(json, spec) < 0 ||
        read_list(json, "requiredSchemas", true, &spec->required_schemas) < 0 ||
        read_list(json, "supportedSchemas", true, &spec->supported_schemas) < 0 ||
        read_list(json, "allowedCapabilities", false, &spec->allowed_capabilities) < 0)
        return -1;
    for (size_t i = 0; i < COUNT(numbers); i++)
        if (read_number(json, &numbers[i], spec) < 0)
            return -1;
    if (spec->queue_low >= spec->queue_high || spec->queue_high > spec->queue_capacity)
        return fail(ERR_INVALID_WORKER_SPEC, "\"limits.queue\" must have low < high <= capacity");
    return 0;
}

int worker_spec_check_grade(const struct worker_spec *spec, const char *grade)
{
    if (!spec->high_risk || text_equal(grade, "strong"))
        return 0;
    error_set(ERR_STRONG_ISOLATION_UNAVAILABLE,
              "a high-risk worker needs grade strong, and this caller has no cgroup");
    return fail_hint("`spacerun check` says how to get one.");
}

static int check_inspection_grant(const json_t *grant)
{
    const char *id = json_string_value(json_object_get(grant, "id"));
    const json_t *methods = json_object_get(grant, "methods");
    bool reads_only = json_array_size(methods) > 0;
    for (size_t i = 0; i < json_array_size(methods); i++) {
        const char *method = json_string_value(json_array_get(methods, i));
        reads_only &= text_equal(method, "GET") || text_equal(method, "HEAD");
    }
    if (!reads_only) {
        error_set(ERR_PROBE_PRINCIPAL_NOT_READONLY, "the grant \"%s\" could write", id);
        return fail_hint("Add methods=GET+HEAD to it.");
    }
    const char *path = json_string_value(json_object_get(grant, "path"));
    if (!path || path[strspn(path, "/")] == '\0') {
        error_set(ERR_PROBE_SCOPE_REQUIRED, "the grant \"%s\" covers its whole upstream", id);
        return fail_hint("Add path=/PREFIX to it.");
    }
    return 0;
}

int worker_spec_check_space(const struct worker_spec *spec, const struct space_spec *space)
{
    const json_t *grants = space->network.grants;
    if (!spec->inspection)
        return 0;
    if (!rules_are_closed(space->network.rules) || space->port_count > 0 ||
        space->project.present) {
        error_set(ERR_PROBE_SESSION_NOT_READONLY,
                  "an inspection has no open corridor, published port or writable project");
        return fail_hint(
            "Use --grant in place of --allow, --ask, --service, --network open and -p, and --ro in "
            "place of --project.");
    }
    for (size_t i = 0; i < json_array_size(grants); i++)
        if (check_inspection_grant(json_array_get(grants, i)) < 0)
            return -1;
    return 0;
}

int worker_spec_add_environment(const struct worker_spec *spec, struct space_spec *space)
{
    json_auto_t *added = json_pack("{ss}", "SPACERUN_WORKSPACE_ID", spec->workspace_id);
    const json_t *grants = space->network.grants;
    for (size_t i = 0; i < json_array_size(grants); i++) {
        const char *id = json_string_value(json_object_get(json_array_get(grants, i), "id"));
        scoped_free char *name = text_format("SPACERUN_SECRET_HANDLE_%s", id);
        for (char *at = name; *at; at++)
            *at = (char)(isalnum((unsigned char)*at) ? toupper((unsigned char)*at) : '_');
        if (json_object_get(added, name)) {
            error_set(ERR_INVALID_GRANT, "two grants would both be announced as %s", name);
            return fail_hint("Give \"%s\" another id.", id);
        }
        json_object_set_new(
            added, name, json_sprintf("http://gatekeeper:%d" WINDOW_PREFIX "%s", WINDOW_PORT, id));
    }
    return json_object_update(space->env, added);
}
