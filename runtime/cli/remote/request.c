/* Turns the parsed command line back into words that mean the same on the other machine. */
#include "policy/environment.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/text_file.h"
#include "runtime/cli/output.h"
#include "runtime/cli/remote/ssh_client.h"
#include "runtime/cli/remote/wire.h"
#include "runtime/client/code/code.h"
#include "runtime/client/space/terminfo.h"

json_t *request_new(const struct machine *machine)
{
    json_t *request =
        json_pack("{s[]s[]s[] s{sosbsbsI}}", "words", "env", "files", "caller", "host",
                  json_text(machine->url), "atTerminal", caller_at_terminal(), "readsNotices",
                  caller_reads_notices(), "columns", (json_int_t)caller_columns());
    /* Paths are the other machine's own. */
    for (const struct session_variable *each = session_variables; each->name; each++)
        if (each->value == VALUE_WORD || each->value == VALUE_LOCALE)
            request_add_variable(request, each->name, getenv(each->name));
    scoped_free char *description = terminfo_as_text(getenv("TERM"));
    request_add_variable(request, "TERMINFO", description);
    request_add_variable(request, "SPACERUN_OWNER", machine->store.owner);
    return request;
}

void request_add_word(json_t *request, const char *word)
{
    json_array_append_new(json_object_get(request, "words"), wire_bytes(word));
}

void request_add_variable(json_t *request, const char *name, const char *value)
{
    scoped_free char *assignment = value ? text_format("%s=%s", name, value) : text_copy(name);
    json_array_append_new(json_object_get(request, "env"), wire_bytes(assignment));
}

int request_add_file(json_t *request, const char *path, bool keep)
{
    scoped_free char *text = userfile_read(path, USERFILE_LIMIT);
    if (!text)
        return -1;
    json_int_t word = (json_int_t)json_array_size(json_object_get(request, "words")) - 1;
    return json_array_append_new(
        json_object_get(request, "files"),
        json_pack("{sIsosb}", "word", word, "text", wire_bytes(text), "keep", keep));
}

static char *flag_word(const char *name, const char *value)
{
    if (text_equal(name, "journal"))
        return text_format("--journal=/dev/fd/%d", JOURNAL_FD);
    if (text_equal(name, "spec"))
        return text_copy("--spec=");
    if (!text_equal(name, "env") || strchr(value, '='))
        return text_format("--%s=%s", name, value);
    if (getenv(value))
        return text_format("--env=%s=%s", value, getenv(value));
    error_set(ERR_INVALID_OPTION, "-e %s: no variable of that name is set", value);
    error_set_hint("Export it, or write -e NAME=value.");
    return NULL;
}

static int add_flag(json_t *request, const struct machine *machine, const struct args *args,
                    const char *name)
{
    if (!verb_flag(args->verb, name)->value) {
        scoped_free char *word = text_format("--%s", name);
        request_add_word(request, word);
    }
    for (size_t i = 0; verb_flag(args->verb, name)->value && i < args_count(args, name); i++) {
        const char *value = args_value_at(args, name, i);
        if (text_equal(name, "grant")) {
            if (secrets_add_grant(request, machine, "--grant=", value) < 0)
                return -1;
            continue;
        }
        scoped_free char *word = flag_word(name, value);
        if (!word)
            return -1;
        request_add_word(request, word);
        if (text_equal(name, "spec") && request_add_file(request, value, false) < 0)
            return -1;
    }
    return 0;
}

int request_add_command(json_t *request, const struct machine *machine, const struct args *args)
{
    scoped_free char *verb = text_copy(args->verb->name);
    for (char *rest = verb; rest;)
        request_add_word(request, strsep(&rest, " "));
    const char *name;
    json_t *values;
    json_object_foreach (args->flags, name, values) {
        if (add_flag(request, machine, args, name) < 0)
            return -1;
    }
    request_add_word(request, "--");
    for (int i = 0; i < args->word_count; i++) {
        if (i == 0 || !text_equal(args->verb->name, "grant"))
            request_add_word(request, args->words[i]);
        else if (secrets_add_grant(request, machine, "", args->words[i]) < 0)
            return -1;
    }
    return 0;
}
