#include "runtime/cli/output.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

/* jansson leaves DEL and C1 controls as they are, so a terminal gets ASCII only. */
static int dump(json_t *value, FILE *to)
{
    size_t flags = JSON_COMPACT | JSON_ENCODE_ANY | (isatty(fileno(to)) ? JSON_ENSURE_ASCII : 0);
    scoped_free char *text = json_dumps(value, flags);
    json_decref(value);
    if (!text)
        return fail(ERR_OUTPUT_FAILED, "the result cannot be written as JSON");
    if (fprintf(to, "%s\n", text) < 0 || fflush(to) != 0)
        return fail_errno(ERR_OUTPUT_FAILED, "cannot write the result");
    return 0;
}

int print_json(json_t *value)
{
    return dump(value, stdout);
}

int print_if_json(bool as_json, json_t *result)
{
    json_auto_t *held = result;
    return !held ? -1 : as_json ? print_json(json_incref(held)) : 0;
}

void print_url(const char *url)
{
    puts(url);
    fflush(stdout);
}

void print_url_as_json(const char *url)
{
    print_json(json_pack("{so}", "url", json_text(url)));
}

void print_error(bool as_json)
{
    const struct error *error = last_error();
    if (as_json)
        dump(json_pack("{s:o}", "error", error_to_json()), stderr);
    else
        notice("%s%s%s", error->message, error->hint[0] ? "\n" : "", error->hint);
}

bool use_colour(int fd)
{
    const char *refused = getenv("NO_COLOR");
    return isatty(fd) && !(refused && *refused) && !text_equal(getenv("TERM"), "dumb");
}

static char *cell_text(const json_t *row, size_t column, size_t *width)
{
    const json_t *cell = json_array_get(row, column);
    char *text = text_escape(json_is_string(cell) ? json_string_value(cell) : "",
                             json_string_length(cell), "");
    *width = 0;
    for (const char *at = text; *at; at++)
        *width += (*at & 0xc0) != 0x80;
    return text;
}

void print_table(FILE *to, const json_t *rows)
{
    size_t columns = json_array_size(json_array_get(rows, 0)), width;
    scoped_free size_t *widths = allocate(columns, sizeof *widths);
    for (size_t row = 0; row < json_array_size(rows); row++) {
        for (size_t column = 0; column < columns; column++) {
            free(cell_text(json_array_get(rows, row), column, &width));
            widths[column] = width > widths[column] ? width : widths[column];
        }
    }
    for (size_t row = 0; row < json_array_size(rows); row++) {
        size_t gap = 0;
        for (size_t column = 0; column < columns; column++) {
            scoped_free char *text = cell_text(json_array_get(rows, row), column, &width);
            if (width > 0) {
                fprintf(to, "%*s%s", (int)gap, "", text);
                gap = 0;
            }
            gap += widths[column] - width + 2;
        }
        fputc('\n', to);
    }
}
