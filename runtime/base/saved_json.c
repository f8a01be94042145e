/* What jansson would refuse is blanked, so its line numbers stay true. */
#include "runtime/base/saved_json.h"

#include <ctype.h>

#include "runtime/base/json.h"
#include "runtime/base/saved_text.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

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

bool userfile_same_key(const char *a, const char *b)
{
    for (;; a++, b++) {
        a += strspn(a, "-_");
        b += strspn(b, "-_");
        if (tolower((unsigned char)*a) != tolower((unsigned char)*b))
            return false;
        if (!*a)
            return true;
    }
}

static const char *past_blanks(const char *at)
{
    return at + strspn(at, " \t\n");
}

/* These take a text that has been parsed, so it is plain JSON with every byte still in its place.
 */

static json_t *take_value(const char **at)
{
    json_error_t place;
    json_t *value = json_loads(*at, JSON_DECODE_ANY | JSON_DISABLE_EOF_CHECK, &place);
    *at += place.position;
    return value;
}

/* The key's value, which then lies from *start to *end. */
static json_t *find_value(const char *plain, const char *key, const char **start, const char **end)
{
    for (*end = strchr(plain, '{'); *past_blanks(*end) != '}';) {
        *end = past_blanks(*end) + 1;
        json_auto_t *name = take_value(end);
        if (!name)
            break;
        *start = *end = past_blanks(past_blanks(*end) + 1);
        json_auto_t *value = take_value(end);
        if (userfile_same_key(json_string_value(name), key))
            return json_incref(value);
    }
    return NULL;
}

static char *insert(const char *text, ptrdiff_t place, const char *added)
{
    return text_format("%.*s%s%s", (int)place, text, added, text + place);
}

static bool holds(const json_t *value, const json_t *entry)
{
    for (size_t i = 0; i < json_array_size(value); i++)
        if (json_equal(json_array_get(value, i), entry))
            return true;
    return json_equal(value, entry);
}

char *userfile_add_to_list(const char *path, const char *text, const char *key, const char *entry)
{
    scoped_free char *plain = text_copy(text);
    json_auto_t *object = userfile_parse_json(path, plain);
    if (!object)
        return NULL;
    const char *start = NULL, *end = NULL;
    json_auto_t *value = find_value(plain, key, &start, &end);
    json_auto_t *string = json_text(entry);
    scoped_free char *quoted = json_dumps(string, JSON_ENCODE_ANY), *added = NULL;
    if (holds(value, string))
        return text_copy(text);
    /* What is new goes in front, where it parts no comment from the line that it is about. */
    if (!value) {
        added = text_format("\n  \"%s\": [\n    %s\n  ]%s", key, quoted,
                            json_object_size(object) ? "," : "");
        return insert(text, strchr(plain, '{') + 1 - plain, added);
    }
    if (json_is_array(value)) {
        const char *first = past_blanks(start + 1);
        const char *line = memrchr(start, '\n', (size_t)(first - start));
        added = json_array_size(value) == 0 ? text_copy(quoted)
                : line ? text_format("%.*s%s,", (int)(first - line), line, quoted)
                       : text_format("%s, ", quoted);
        return insert(text, start + 1 - plain, added);
    }
    if (!json_is_string(value)) {
        error_set(ERR_INVALID_FILE, "\"%s\" must be a list", key);
        userfile_fail_at(path, userfile_line(plain, start));
        return NULL;
    }
    added = text_format("[%s, ", quoted);
    scoped_free char *closed = insert(text, end - plain, "]");
    return insert(closed, start - plain, added);
}
