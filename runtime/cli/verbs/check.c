#include "runtime/client/check.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"

static void print_report(const json_t *report)
{
    const char *name;
    json_t *value;
    json_auto_t *rows = json_pack("[[ss]]", "FEATURE", "WORKS");
    json_object_foreach (json_object_get(report, "features"), name, value)
        json_array_append_new(rows, json_pack("[ss]", name, json_is_true(value) ? "yes" : "no"));
    printf("spacerun " SPACERUN_VERSION " works on Linux %s, at grade %s.\n\n",
           json_string_value(json_object_get(report, "kernel")),
           json_string_value(json_object_get(report, "grade")));
    print_table(stdout, rows);
    size_t i;
    json_array_foreach (json_object_get(report, "advice"), i, value) {
        scoped_free char *shown =
            text_escape(json_string_value(value), json_string_length(value), "\n");
        printf("\n%s\n", shown);
    }
}

static int report_unavailable(const struct args *args)
{
    const struct error *error = last_error();
    scoped_free char *message =
        text_format("%s%s%s", error->message, *error->hint ? "\n" : "", error->hint);
    if (!args->json)
        return -1;
    print_json(json_pack("{s:b, s:s, s:o}", "available", false, "code", error->code, "message",
                         json_text(message)));
    return EXIT_FAILURE;
}

static int check(struct args *args)
{
    json_auto_t *report = machine_check(args_value(args, "owner"));
    if (!report)
        return report_unavailable(args);
    if (args->json)
        return print_json(json_incref(report));
    print_report(report);
    return 0;
}

const struct verb verb_check = {
    .name = "check",
    .group = GROUP_SPACES,
    .operands = "",
    .summary = "Try every kernel feature for real, and name the fix for what is missing",
    .example = "spacerun check",
    .run = check,
};
