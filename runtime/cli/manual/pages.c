/* The man page and the reference have one outline, and differ in their markup. */
#include <stdio.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/manual/manual.h"

struct markup {
    void (*section)(const char *title);
    void (*verb)(const char *name, const char *usage);
    void (*paragraph)(const char *text);
    void (*flag)(const char *term, const char *help, bool first);
    void (*example)(const char *command);
};

const struct flag *manual_flag_at(const struct verb *verb, size_t index)
{
    for (size_t i = 0; i <= COUNT(verb->flags); i++) {
        const struct flag *flag = i < COUNT(verb->flags) ? verb->flags[i] : common_flags;
        for (; flag && flag->name; flag++)
            if (index-- == 0)
                return flag;
    }
    return NULL;
}

void manual_print_escaped(const char *text, const char *special, const char *escape)
{
    for (; *text; text++)
        printf("%s%c", strchr(special, *text) ? escape : "", *text);
}

static void print_flags(const struct markup *markup, const struct flag *flag, bool *first)
{
    for (; flag && flag->name; flag++, *first = false) {
        char letter[] = {'-', flag->letter, ',', ' ', '\0'};
        scoped_free char *term = text_format("%s--%s%s%s", flag->letter ? letter : "", flag->name,
                                             flag->value ? " " : "", flag->value ?: "");
        scoped_free char *help =
            text_format("%s.%s", flag->help, flag->repeats ? " Repeatable." : "");
        markup->flag(term, help, *first);
    }
}

static void print_verb(const struct markup *markup, const struct verb *verb)
{
    bool of_space = false, first = true;
    for (size_t i = 0; i < COUNT(verb->flags); i++)
        of_space |= verb->flags[i] == space_flags;
    const char *operands = verb->operands ?: "";
    scoped_free char *usage =
        text_format("spacerun %s [OPTIONS]%s%s", verb->name, *operands ? " " : "", operands);
    scoped_free char *alias = text_format(" Also spelled %s.", verb->alias ?: "");
    scoped_free char *summary = text_format("%s.%s%s", verb->summary, verb->alias ? alias : "",
                                            of_space ? " Takes the options of a space." : "");
    markup->verb(verb->name, usage);
    markup->paragraph(summary);
    for (size_t i = 0; i < COUNT(verb->flags); i++)
        if (verb->flags[i] != space_flags)
            print_flags(markup, verb->flags[i], &first);
    markup->example(verb->example);
}

static void print_outline(const struct markup *markup)
{
    markup->section("Options of every verb");
    print_flags(markup, common_flags, &(bool){true});
    markup->section("Options of a space");
    print_flags(markup, space_flags, &(bool){true});
    for (enum verb_group group = 0; group < GROUP_COUNT; group++) {
        markup->section(group_titles[group]);
        for (const struct verb *const *verb = all_verbs; *verb; verb++)
            if ((*verb)->group == group)
                print_verb(markup, *verb);
    }
}

/* One line of text. The quotes and the minus must stay ASCII, so that an example can be pasted. */
static void roff_line(const char *text)
{
    static const char special[] = "\\-'`^~";
    static const char *const names[] = {"\\e", "\\-", "\\(aq", "\\(ga", "\\(ha", "\\(ti"};
    if (*text == '.')
        fputs("\\&", stdout);
    for (; *text; text++) {
        const char *found = strchr(special, *text);
        fputs(found ? names[found - special] : (char[]){*text, '\0'}, stdout);
    }
    putchar('\n');
}

static void roff_section(const char *title)
{
    fputs(".SH ", stdout);
    for (; *title; title++)
        putchar(*title >= 'a' && *title <= 'z' ? *title - 'a' + 'A' : *title);
    putchar('\n');
}

static void roff_verb(const char *name, const char *usage)
{
    (void)name;
    fputs(".SS ", stdout);
    roff_line(usage);
}

static void roff_flag(const char *term, const char *help, bool first)
{
    (void)first;
    fputs(".TP\n.B ", stdout);
    roff_line(term);
    roff_line(help);
}

static void roff_example(const char *command)
{
    puts(".PP\nExample:\n.RS\n.nf");
    roff_line(command);
    puts(".fi\n.RE");
}

static void roff_terms(const char *title, const char *const (*terms)[2], size_t count)
{
    roff_section(title);
    for (size_t i = 0; i < count; i++)
        roff_flag(terms[i][0], terms[i][1], false);
}

void manual_print_man_page(void)
{
    static const char *const statuses[][2] = {
        {"0, 1, 2", "Success, failure, and a fault in the command line."},
        {"124 to 127",
         "From run and exec, which otherwise give the command's status: the time "
         "ran out; spacerun failed; the command cannot be executed; it was not found."},
        {"128+N", "Signal N ended the command."},
    };
    static const char *const variables[][2] = {
        {"SPACERUN_HOME", "The state folder. The default is $XDG_DATA_HOME/spacerun, or "
                          "~/.local/share/spacerun."},
        {"SPACERUN_OWNER", "The default of --owner."},
        {"XDG_CONFIG_HOME", "Profiles are in its spacerun/profiles. The default is ~/.config."},
        {"HTTPS_PROXY, ALL_PROXY, NO_PROXY", "A parent proxy for the gatekeeper."},
        {"SSL_CERT_FILE", "The authorities that a grant's upstream is checked against. A new space "
                          "trusts them too."},
        {"NO_COLOR", "Turns colour off."},
    };
    puts(
        ".TH SPACERUN 1 \"\" \"spacerun " SPACERUN_VERSION "\" \"User Commands\"\n"
        ".SH NAME\nspacerun \\- run untrusted commands in a rootless sandbox\n"
        ".SH SYNOPSIS\n.B spacerun\n"
        "[\\fB\\-\\-host\\fR ssh://[USER@]MACHINE[:PORT]] \\fIVERB\\fR [\\fIOPTIONS\\fR] ...\n"
        ".SH DESCRIPTION\n"
        "A space is a sandbox with its own copy of a project. Its one way out is a gatekeeper,\n"
        "which passes only the names that you allow, and adds keys that the space never sees.\n"
        "It needs no daemon and no privilege.\n.PP\n"
        "SPACE is an id, the start of one, or a name. Options end at \\-\\-, or at the first word\n"
        "of a command. Write sizes like 512m or 4g, and durations like 30s, 5m or 2h.\n"
        "With \\fB\\-\\-host\\fR, the verb runs on another machine through ssh.");
    print_outline(&(struct markup){roff_section, roff_verb, roff_line, roff_flag, roff_example});
    roff_terms("Exit status", statuses, COUNT(statuses));
    roff_terms("Environment", variables, COUNT(variables));
    puts(".SH SEE ALSO\n.BR git (1),\n.BR ssh (1),\n.BR user_namespaces (7)");
}

static void markdown_section(const char *title)
{
    printf("\n## %s\n", title);
}

static void markdown_verb(const char *name, const char *usage)
{
    printf("\n### %s\n\n`%s`\n", name, usage);
}

static void markdown_paragraph(const char *text)
{
    putchar('\n');
    manual_print_escaped(text, "*<", "\\");
    putchar('\n');
}

static void markdown_flag(const char *term, const char *help, bool first)
{
    fputs(first ? "\n| Option | Meaning |\n|---|---|\n| `" : "| `", stdout);
    manual_print_escaped(term, "|", "\\");
    fputs("` | ", stdout);
    manual_print_escaped(help, "|*<", "\\");
    puts(" |");
}

static void markdown_example(const char *command)
{
    printf("\n```sh\n%s\n```\n", command);
}

void manual_print_reference(void)
{
    print_outline(&(struct markup){markdown_section, markdown_verb, markdown_paragraph,
                                   markdown_flag, markdown_example});
}
