#include "runtime/cli/template.h"

#include <ctype.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/output.h"

#define TEMPLATE_LIMIT 4096
#define MOST_TERMS 8
#define BLANKS " \t\r\n"
#define WORD LETTERS DIGITS "_"

const struct flag inspect_flags[] = {
    {"format", 'f', "TEMPLATE", false, FORMAT_HELP},
    {0},
};

struct rendering {
    const char *at;
    json_t *view;
    const json_t *result; /* NULL for the heading, and for a check */
    char field[64];       /* the last one named, which heads its column */
};

static json_t *unsupported(const char *from)
{
    const char *end = strstr(from, "}}");
    error_set(ERR_INVALID_OPTION, "--format cannot read '%.*s'",
              (int)strnlen(from, end ? (size_t)(end - from) : 40), from);
    error_set_hint("It knows {{.Field.Field}}, json, index, join, upper, lower and .Label \"KEY\". "
                   "For more, such as range and if, pipe --json into jq.");
    return NULL;
}

static json_t *no_field(json_t *object, const char *name)
{
    const char *key;
    json_t *value;
    error_set(ERR_INVALID_OPTION, "--format: there is no field .%s", name);
    json_object_foreach (object, key, value) {
        const char *so_far = last_error()->hint;
        error_set_hint("%s .%s", *so_far ? so_far : "There are:", key);
    }
    return NULL;
}

static json_t *read_fields(struct rendering *rendering)
{
    json_t *value = rendering->view;
    char *name = rendering->field;
    if (!strspn(rendering->at + 1, WORD))
        rendering->at++;
    for (size_t length; *rendering->at == '.' && (length = strspn(rendering->at + 1, WORD));
         rendering->at += 1 + length) {
        text_put(name, sizeof rendering->field, "%.*s", (int)length, rendering->at + 1);
        json_t *inner = json_is_null(value) ? value : json_object_get(value, name);
        if (!inner && value == rendering->view && islower((unsigned char)*name))
            inner = rendering->result ? json_object_get(rendering->result, name) : json_null();
        if (!inner)
            return no_field(value, name);
        value = inner;
    }
    return json_incref(value);
}

/* A field, a number or a quoted text, which Go spells as JSON does. */
static json_t *read_term(struct rendering *rendering)
{
    const char *start = rendering->at;
    if (*start == '.')
        return read_fields(rendering);
    size_t digits = strspn(start, DIGITS);
    json_error_t end;
    json_t *literal = *start == '"' || digits
                          ? json_loadb(start, digits ?: strlen(start),
                                       JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &end)
                          : NULL;
    if (!literal)
        return unsupported(start);
    rendering->at += digits ?: (size_t)end.position;
    return literal;
}

static char *as_text(const json_t *value)
{
    if (json_is_string(value) || json_is_null(value))
        return text_copy(json_string_value(value) ?: "");
    return json_dumps(value, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
}

static json_t *joined(const json_t *list, const char *between)
{
    scoped_free char *all = text_copy("");
    for (size_t i = 0; i < json_array_size(list); i++) {
        scoped_free char *before = all, *next = as_text(json_array_get(list, i));
        all = text_format("%s%s%s", before, i ? between : "", next);
    }
    return json_string(all);
}

static json_t *in_case(const json_t *value, int (*change)(int))
{
    scoped_free char *text = as_text(value);
    for (char *at = text; *at; at++)
        *at = (char)change((unsigned char)*at);
    return json_string(text);
}

static json_t *indexed(json_t *value, const json_t *terms, size_t from)
{
    for (size_t i = from; i < json_array_size(terms); i++) {
        const json_t *key = json_array_get(terms, i);
        value = json_is_string(key) ? json_object_get(value, json_string_value(key))
                                    : json_array_get(value, (size_t)json_integer_value(key));
    }
    return json_incref(value) ?: json_null();
}

/* NULL for a function that we lack, or the wrong number of terms. */
static json_t *call(struct rendering *rendering, const char *function, const json_t *terms)
{
    size_t count = json_array_size(terms);
    json_t *first = json_array_get(terms, 0);
    const char *second = json_string_value(json_array_get(terms, 1));
    if (text_equal(function, "index") && count > 1)
        return indexed(first, terms, 1);
    if (text_equal(function, "join") && count == 2 && second)
        return joined(first, second);
    if (count != 1)
        return NULL;
    if (text_equal(function, ".Label") && json_is_string(first)) {
        text_put(rendering->field, sizeof rendering->field, "%s", json_string_value(first));
        return indexed(json_object_get(rendering->result, "labels"), terms, 0);
    }
    if (text_equal(function, "upper") || text_equal(function, "lower"))
        return in_case(first, *function == 'u' ? toupper : tolower);
    if (!text_equal(function, "json"))
        return *function ? NULL : json_incref(first);
    scoped_free char *text = json_dumps(first, JSON_COMPACT | JSON_ENCODE_ANY | JSON_ENSURE_ASCII);
    return json_string(text);
}

static bool ends_command(struct rendering *rendering)
{
    rendering->at += strspn(rendering->at, BLANKS);
    return *rendering->at == '|' || text_after(rendering->at, "}}") ||
           text_after(rendering->at, "-}}");
}

/* A term alone, or a function with its terms. `piped`, unless NULL, is the last of them. */
static json_t *read_command(struct rendering *rendering, json_t *piped)
{
    const char *start = rendering->at += strspn(rendering->at, BLANKS);
    size_t length = text_after(start, ".Label ") ? strlen(".Label") : strspn(start, LETTERS);
    scoped_free char *function = text_format("%.*s", (int)length, start);
    json_auto_t *terms = json_array();
    for (rendering->at += length; !ends_command(rendering);) {
        if (!*rendering->at || json_array_size(terms) == MOST_TERMS)
            return unsupported(start);
        if (json_array_append_new(terms, read_term(rendering)) < 0)
            return NULL;
    }
    json_array_append(terms, piped);
    return call(rendering, function, terms) ?: unsupported(start);
}

/* From after the opening braces to after the closing ones. */
static json_t *read_action(struct rendering *rendering)
{
    json_t *value = read_command(rendering, NULL);
    while (value && *rendering->at == '|') {
        json_auto_t *piped = value;
        rendering->at++;
        value = read_command(rendering, piped);
    }
    bool trims = *rendering->at == '-';
    if (value)
        rendering->at += trims ? 3 + strspn(rendering->at + 3, BLANKS) : 2;
    return value;
}

/* CreatedAt gives CREATED AT. */
static void put_heading(const char *field, FILE *out)
{
    for (const char *at = field; *at; at++) {
        if (at > field && isupper((unsigned char)*at) && islower((unsigned char)at[-1]))
            fputc(' ', out);
        fputc(toupper((unsigned char)*at), out);
    }
}

/* A value may be the agent's text. Only the template's own can hold a tab or a control. */
static int put_action(struct rendering *rendering, FILE *out)
{
    rendering->at += text_after(rendering->at, "{{- ") ? 3 : 2;
    *rendering->field = '\0';
    bool is_literal = rendering->at[strspn(rendering->at, BLANKS)] == '"';
    json_auto_t *value = read_action(rendering);
    if (!value)
        return -1;
    scoped_free char *text = as_text(value);
    scoped_free char *shown = text_escape(text, strlen(text), is_literal ? "\t\n" : "");
    if (rendering->result || is_literal)
        fputs(shown, out);
    else
        put_heading(rendering->field, out);
    return 0;
}

static char *render(const char *template, const json_t *result, docker_view *view)
{
    json_auto_t *fields = view(result);
    struct rendering rendering = {template, fields, result, ""};
    scoped_free char *line = NULL;
    size_t length;
    FILE *out = open_memstream(&line, &length);
    int status = out && fields ? 0 : fail(ERR_OUTPUT_FAILED, "cannot lay the result out");
    for (const char *at; status == 0 && *(at = rendering.at);) {
        size_t blanks = strspn(at, BLANKS);
        bool escaped = at[0] == '\\' && (at[1] == 't' || at[1] == 'n');
        if (text_after(at, "{{")) {
            status = put_action(&rendering, out);
        } else if (text_after(at + blanks, "{{- ")) {
            rendering.at += blanks;
        } else {
            fputc(!escaped ? at[0] : at[1] == 't' ? '\t' : '\n', out);
            rendering.at += 1 + escaped;
        }
    }
    file_close(&out);
    return status < 0 ? NULL : pointer_take(&line);
}

/* What is left of --format once `table` or `json` has been read. */
static const char *body_of(const char *template, bool *is_table)
{
    const char *rest = text_after(template, "table");
    *is_table = rest != NULL;
    return rest ? rest + strspn(rest, " ") : text_equal(template, "json") ? "{{json .}}" : template;
}

const char *template_given(const struct args *args)
{
    const char *template = args_value(args, "format");
    return template && *template && !text_equal(template, "table") ? template : NULL;
}

int template_check(const struct args *args, docker_view *view)
{
    const char *template = template_given(args);
    if (!template)
        return 0;
    if (args->json || args_has(args, "quiet"))
        return fail(ERR_USAGE, "--format and --%s exclude each other",
                    args->json ? "json" : "quiet");
    if (strlen(template) > TEMPLATE_LIMIT || !utf8_valid(template, strlen(template)))
        return fail(ERR_INVALID_OPTION, "--format takes up to %d bytes of UTF-8", TEMPLATE_LIMIT);
    scoped_free char *heading = render(body_of(template, &(bool){false}), NULL, view);
    return heading ? 0 : -1;
}

static json_t *cells_of(char *line)
{
    json_t *cells = json_array();
    while (line)
        json_array_append_new(cells, json_text(strsep(&line, "\t")));
    return cells;
}

int template_print(const char *template, const json_t *results, docker_view *view)
{
    bool is_table;
    const char *body = body_of(template, &is_table);
    json_auto_t *lines = json_array();
    for (size_t i = !is_table; i <= json_array_size(results); i++) {
        scoped_free char *line = render(body, i ? json_array_get(results, i - 1) : NULL, view);
        if (!line)
            return -1;
        json_array_append_new(lines, is_table ? cells_of(line) : json_string_nocheck(line));
    }
    if (is_table)
        print_table(stdout, lines);
    for (size_t i = 0; !is_table && i < json_array_size(lines); i++)
        puts(json_string_value(json_array_get(lines, i)));
    return 0;
}

int template_print_one(const char *template, const json_t *result, docker_view *view)
{
    json_auto_t *results = json_pack("[O]", result);
    return template_print(text_equal(template, "json") ? "[{{json .}}]" : template, results, view);
}
