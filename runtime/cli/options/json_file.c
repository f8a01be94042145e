/* JSON as people write it. What jansson would refuse is blanked, so its line numbers stay true. */
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/text_file.h"

static char *past_string(char *quote)
{
    char *at = quote + 1;
    while (*at && *at != '"')
        at += at[0] == '\\' && at[1] ? 2 : 1;
    return *at ? at + 1 : at;
}

/* Where the comment or no-break space at this place ends. An unclosed comment is left to fail. */
static char *past_filler(char *at)
{
    if (*at == '#' || text_after(at, "//"))
        return strchrnul(at, '\n');
    if (text_after(at, "\xc2\xa0"))
        return at + 2;
    char *close = text_after(at, "/*") ? strstr(at + 2, "*/") : NULL;
    return close ? close + 2 : at;
}

static void blank_extras(char *text)
{
    char *last = NULL; /* the last character that counts */
    for (char *at = text; *at;) {
        char *end = past_filler(at);
        if (end > at) {
            for (; at < end; at++)
                *at = *at == '\n' ? '\n' : ' ';
        } else if (text_after(at, "/*")) {
            return;
        } else if (strchr(" \t\n", *at)) {
            at++;
        } else {
            if ((*at == ']' || *at == '}') && last && *last == ',')
                *last = ' ';
            last = at;
            at = *at == '"' ? past_string(at) : at + 1;
        }
    }
}

static const char *advice(const json_error_t *error)
{
    if (json_error_code(error) == json_error_invalid_utf8)
        return "Save the file as UTF-8.";
    if (json_error_code(error) == json_error_duplicate_key)
        return "Give each key once; a list holds several values.";
    return "Write JSON, with straight double quotes: {\"key\": [\"one\", \"two\"]}.";
}

json_t *userfile_parse_json(const char *path, char *text)
{
    blank_extras(text);
    const char *start = text + strspn(text, " \t\n");
    if (*start != '{') {
        error_set(ERR_INVALID_FILE, "%s", *start ? "a JSON object must start here" : "it is empty");
        error_set_hint("The file holds one JSON object, from { to }.");
        userfile_fail_at(path, *start ? userfile_line(text, start) : 1);
        return NULL;
    }
    json_error_t error;
    json_t *object = json_loads(text, JSON_REJECT_DUPLICATES, &error);
    if (!object) {
        error_set(ERR_INVALID_FILE, "%s", error.text);
        error_set_hint("%s", advice(&error));
        userfile_fail_at(path, error.line);
    }
    return object;
}

json_t *userfile_read_json(const char *path, size_t limit)
{
    scoped_free char *text = userfile_read(path, limit);
    return text ? userfile_parse_json(path, text) : NULL;
}
