/*
 * jansson reads a value of the wrong type as nothing, which would lift a limit or drop a rule. So a
 * record is checked once, as it is loaded. Fields that are not listed are left alone.
 */
#include "runtime/host/store/spec_json.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

enum {
    OBJECT = 1 << JSON_OBJECT,
    LIST = 1 << JSON_ARRAY,
    TEXT = 1 << JSON_STRING,
    WHOLE = 1 << JSON_INTEGER,
    NUMBER = WHOLE | 1 << JSON_REAL,
    SWITCH = 1 << JSON_TRUE | 1 << JSON_FALSE,
    NONE = 1 << JSON_NULL,
    REQUIRED = NONE << 1,
};

/* Each row's keys lie in the field `within`, where * stands for every member. Parents go first. */
static const struct row {
    const char *within, *keys, *expected;
    unsigned types;
} rows[] = {
    {"", "format", "a whole number", WHOLE | REQUIRED},
    {"", "labels limits network", "an object", OBJECT | REQUIRED},
    {"", "workdir", "text", TEXT | REQUIRED},
    {"", "env image tools project", "an object", OBJECT},
    {"", "command ro publish", "a list", LIST},
    {"", "roPath requireGrade host", "text", TEXT},
    {"", "hostId idleStopMs", "a whole number", WHOLE},
    {"", "throwaway heldByRun readOnly", "true or false", SWITCH},
    {"labels", "*", "text", TEXT},
    {"env", "*", "text", TEXT},
    {"command", "*", "text", TEXT},
    {"ro", "*", "an object", OBJECT},
    {"ro.*", "source target", "text", TEXT | REQUIRED},
    {"publish", "*", "an object", OBJECT},
    {"publish.*", "hostPort port", "a whole number", WHOLE | REQUIRED},
    {"limits", "pids tmpBytes", "a whole number", WHOLE | REQUIRED},
    {"limits", "memoryBytes", "a whole number", WHOLE},
    {"limits", "diskBytes cpuSeconds", "a whole number or null", WHOLE | NONE},
    {"limits", "cpus", "a number or null", NUMBER | NONE},
    {"limits", "asked", "a list", LIST},
    {"limits.asked", "*", "text", TEXT},
    {"network", "mode", "text", TEXT},
    {"network", "proxyOnly", "true or false", SWITCH},
    {"network", "maxTunnels maxCorridor maxWindow", "a whole number", WHOLE},
    {"network", "allow allowPrivate deny grants", "a list", LIST},
    {"network.allow", "*", "text", TEXT},
    {"network.allowPrivate", "*", "text", TEXT},
    {"network.deny", "*", "text", TEXT},
    {"network.grants", "*", "an object", OBJECT},
    {"network.grants.*", "id upstream", "text", TEXT | REQUIRED},
    {"network.grants.*", "header user path ca preset file command directory", "text", TEXT},
    {"network.grants.*", "env methods", "a list", LIST},
    {"network.grants.*.env", "*", "text", TEXT},
    {"network.grants.*.methods", "*", "text", TEXT},
    {"image", "root", "text", TEXT | REQUIRED},
    {"image", "id name", "text or null", TEXT | NONE},
    {"image", "env", "an object", OBJECT},
    {"image.env", "*", "text", TEXT},
    {"tools", "key root", "text", TEXT | REQUIRED},
    {"tools", "writable", "true or false", SWITCH},
    {"project", "folder subfolder format", "text", TEXT},
    {"project", "plain clean far", "true or false", SWITCH},
    {"project", "path repository", "text or a list of bytes", TEXT | LIST},
    {"project.path", "*", "a whole number", WHOLE},
    {"project.repository", "*", "a whole number", WHOLE},
};

static int check_value(const struct row *row, const json_t *value, const char *name)
{
    if (!value)
        return row->types & REQUIRED ? fail(ERR_SPACE_RECORD_DAMAGED, "%s is missing", name) : 0;
    if (!(row->types & 1U << json_typeof(value)))
        return fail(ERR_SPACE_RECORD_DAMAGED, "%s must be %s", name, row->expected);
    return json_number_value(value) < 0 ? fail(ERR_SPACE_RECORD_DAMAGED, "%s is negative", name)
                                        : 0;
}

/* Follows `path` down from `value`, whose name is `name`. */
// NOLINTNEXTLINE(misc-no-recursion): as deep as the table's longest path
static int check_path(const struct row *row, const char *path, json_t *value, const char *name)
{
    if (!*path)
        return check_value(row, value, name);
    int length = (int)strcspn(path, ".");
    const char *rest = path + length + (path[length] == '.'), *key;
    if (*path != '*') {
        scoped_free char *inner = text_format("%s%s%.*s", name, *name ? "." : "", length, path);
        return value ? check_path(row, rest, json_object_getn(value, path, length), inner) : 0;
    }
    json_t *member;
    for (size_t i = 0; (member = json_array_get(value, i)); i++) {
        scoped_free char *inner = text_format("%s[%zu]", name, i);
        if (check_path(row, rest, member, inner) < 0)
            return -1;
    }
    json_object_foreach (value, key, member) {
        scoped_free char *inner = text_format("%s.%s", name, key);
        if (check_path(row, rest, member, inner) < 0)
            return -1;
    }
    return 0;
}

int record_check_fields(const json_t *record)
{
    for (const struct row *row = rows; row < rows + COUNT(rows); row++) {
        scoped_free char *keys = text_copy(row->keys);
        for (char *rest = keys; rest;) {
            scoped_free char *path =
                text_format("%s%s%s", row->within, *row->within ? "." : "", strsep(&rest, " "));
            if (check_path(row, path, (json_t *)record, "") < 0)
                return -1;
        }
    }
    return 0;
}
