/* --allow-file: what --allow takes, one or several to a line. */
#include "policy/rules.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/formats.h"
#include "runtime/cli/options/text_file.h"

static int add_checked(struct args *args, const char *flag, const char *entry)
{
    enum rule_list list = text_equal(flag, "allow")  ? RULES_ALLOW
                          : text_equal(flag, "deny") ? RULES_DENY
                                                     : RULES_PRIVATE;
    json_auto_t *checked = json_array();
    if (rules_add(checked, entry, list) < 0)
        return -1;
    args_add(args, flag, entry);
    return 0;
}

int destination_add(struct args *args, const char *flag, const char *entry)
{
    if (entry[0] != '.')
        return add_checked(args, flag, entry);
    /* As squid and NO_PROXY spell a name together with its subdomains. */
    scoped_free char *subdomains = text_format("*%s", entry);
    return add_checked(args, flag, subdomains) < 0 ? -1 : add_checked(args, flag, entry + 1);
}

/* A spreadsheet or a list in a program puts quotes around a name. */
static char *without_quotes(char *word)
{
    size_t length = strlen(word);
    if (length < 2 || !strchr("\"'", word[0]) || word[length - 1] != word[0])
        return word;
    word[length - 1] = '\0';
    return word + 1;
}

static int add_line(struct args *args, char *line)
{
    *strchrnul(line, '#') = '\0';
    for (char *word; (word = strsep(&line, " \t,;"));) {
        word = without_quotes(userfile_trim(word));
        if (text_after(word, "//"))
            break;
        if (*word && destination_add(args, "allow", word) < 0)
            return -1;
    }
    return 0;
}

int allow_file_parse(const char *path, char *text, struct args *args)
{
    int number = 1;
    for (char *line; (line = strsep(&text, "\n")); number++) {
        /* As in an .ini file. Taken for a separator, it would allow what the user struck out. */
        if (userfile_trim(line)[0] != ';' && add_line(args, line) < 0)
            return userfile_fail_at(path, number);
    }
    return 0;
}
