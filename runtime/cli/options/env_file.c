/*
 * NAME=value lines, in the dialect that Compose and the dotenv libraries share, with no expansion.
 * Where those two differ, the line gets a warning. Values are often secrets, so no message shows
 * one.
 */
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/formats.h"
#include "runtime/cli/options/text_file.h"

#define BLANKS " \t"
#define MAX_WARNINGS 10

static int refuse(const char *cause, const char *hint)
{
    error_set(ERR_INVALID_FILE, "%s", cause);
    return fail_hint("%s", hint);
}

/* Unquotes in place, over any number of lines. Gives what follows the closing quote, or NULL. */
static char *unquote(char *value)
{
    static const char escapes[] = "nrt\"\\$", meanings[] = "\n\r\t\"\\$";
    char quote = *value, *out = value, *in = value + 1;
    for (; *in && *in != quote; in++) {
        const char *escape = quote == '"' && in[0] == '\\' && in[1] ? strchr(escapes, in[1]) : NULL;
        *out++ = *(escape ? meanings + (escape - escapes) : in);
        in += escape != NULL;
    }
    char *rest = *in ? in + 1 : NULL;
    *out = '\0';
    return rest;
}

/* A # starts a comment only after a blank, so URLs and passwords keep theirs. */
static void cut_comment(char *line)
{
    for (char *at = strchr(line, '#'); at; at = strchr(at + 1, '#')) {
        if (at > line && strchr(BLANKS, at[-1])) {
            *at = '\0';
            return;
        }
    }
}

/* Takes the value that starts at *rest, and leaves *rest at the next line. */
static const char *take_value(char **rest)
{
    char *value = *rest + strspn(*rest, BLANKS);
    if (*value != '"' && *value != '\'') {
        value = strsep(rest, "\n");
        cut_comment(value);
        return userfile_trim(value);
    }
    *rest = unquote(value);
    const char *tail = *rest ? userfile_trim(strsep(rest, "\n")) : NULL;
    if (tail && (!*tail || *tail == '#'))
        return value;
    refuse(tail ? "text follows the closing quote" : "a quote is never closed",
           "Put the whole value in one pair of quotes; inside \"...\", write a quote as \\\".");
    return NULL;
}

static int add_variable(struct args *args, char *name, const char *value)
{
    name = userfile_trim(name);
    if (text_after(name, "export ") || text_after(name, "export\t"))
        name = userfile_trim(name + strlen("export"));
    if (!text_made_of(name, LETTERS DIGITS "_.-", 1, 256) || strchr(DIGITS ".-", *name))
        return refuse("this is not NAME=value",
                      "A name has letters, digits and _, and starts with no digit. "
                      "Start a comment with #, and quote a value that spans lines.");
    if (!value && !(value = getenv(name)))
        return refuse("a name stands alone, and no variable of that name is set",
                      "Write NAME=value, or export the variable before you call spacerun.");
    if (!utf8_valid(value, strlen(value)))
        return refuse("the value is not UTF-8", "Save the file as UTF-8.");
    scoped_free char *assignment = text_format("%s=%s", name, value);
    args_add(args, "env", assignment);
    return 0;
}

/* How a value, as it is written, would be read otherwise by Compose or by Node's dotenv. */
static const char *doubt_about(const char *value)
{
    const char *start = value + strspn(value, BLANKS);
    bool quoted = *start == '"';
    if (*start == '\'')
        return NULL;
    if (*start == '`')
        return "the backticks are part of the value, where Node's dotenv takes them for quotes";
    for (const char *at = start + quoted; *at && *at != (quoted ? '"' : '\n'); at++) {
        if (*at == '$' && at[1] && strchr(LETTERS "_{$", at[1]))
            return "the $ is taken as it is, where Compose would expand it";
        if (!quoted && *at == '#')
            return at > value && strchr(BLANKS, at[-1])
                       ? NULL
                       : "the # is part of the value, where Node's dotenv starts a comment";
        if (quoted && *at == '\\' && at[1] && strchr("t\"\\$", at[1]))
            return "the backslash starts an escape, where Node's dotenv keeps it";
        if (quoted && *at == '\\' && at[1] && strchr("abfv0", at[1]))
            return "the backslash is kept, where Compose starts an escape";
    }
    return NULL;
}

/* Both also take "NAME: value". */
static size_t name_length(const char *line)
{
    size_t length = strcspn(line, ":=#\n");
    return line[length] != ':' || (line[length + 1] && strchr(BLANKS, line[length + 1]))
               ? length
               : strcspn(line, "=#\n");
}

static int take_entry(char **rest, struct args *args, const char **doubt)
{
    char *name = *rest;
    size_t length = name_length(name);
    if (name[length] != '=' && name[length] != ':') {
        strsep(rest, "\n");
        name[length] = '\0';
        return *userfile_trim(name) ? add_variable(args, name, NULL) : 0;
    }
    name[length] = '\0';
    *rest = name + length + 1;
    *doubt = doubt_about(*rest);
    const char *value = take_value(rest);
    return value ? add_variable(args, name, value) : -1;
}

int env_file_parse(const char *path, char *text, struct args *args)
{
    scoped_free char *scratch = text_copy(text);
    int warnings = 0;
    for (char *rest = scratch; rest;) {
        const char *start = text + (rest - scratch), *doubt = NULL;
        if (take_entry(&rest, args, &doubt) < 0)
            return userfile_fail_at(path, userfile_line(text, start));
        if (doubt && ++warnings <= MAX_WARNINGS)
            notice("warning: %s, line %d: %s. Write the value itself, in '...'.", path,
                   userfile_line(text, start), doubt);
    }
    if (warnings > MAX_WARNINGS)
        notice("warning: %s has %d more such lines", path, warnings - MAX_WARNINGS);
    return 0;
}
