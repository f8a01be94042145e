/* inspect and verify. */
#include "runtime/base/scope.h"
#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/cli/show/docker.h"
#include "runtime/cli/template.h"
#include "runtime/client/space/describe.h"
#include "runtime/host/rpc/request.h"

static int show(struct space *space, const struct args *args)
{
    json_auto_t *details = template_check(args, docker_inspected) < 0 ? NULL : space_details(space);
    if (!details)
        return -1;
    if (template_given(args))
        return template_print_one(template_given(args), details, docker_inspected);
    if (args->json)
        return print_json(json_incref(details));
    json_dumpf(details, stdout, JSON_INDENT(2) | JSON_ENSURE_ASCII);
    return puts("") < 0;
}

static int check(struct space *space, const struct args *args)
{
    json_auto_t *findings = supervisor_ask(space, json_pack("{s:s}", "op", "verify"));
    /* A stopped space has no kernel state to differ, and its next start is verified. */
    bool stopped = !findings && error_is(ERR_SPACE_NOT_RUNNING);
    if (!findings && !stopped)
        return -1;
    if (args->json)
        return print_json(stopped ? json_array() : json_incref(findings)) < 0
                   ? -1
                   : json_array_size(findings) > 0;
    if (json_array_size(findings) == 0)
        return printf("%s %s\n", space->id,
                      stopped ? "is not running, so there is nothing to verify"
                              : "matches its plan") < 0;
    json_auto_t *rows = json_pack("[[ss]]", "CHECK", "FINDING");
    for (size_t i = 0; i < json_array_size(findings); i++) {
        const json_t *found = json_array_get(findings, i);
        json_array_append_new(rows, json_pack("[OO]", json_object_get(found, "check"),
                                              json_object_get(found, "message")));
    }
    print_table(stdout, rows);
    return EXIT_FAILURE;
}

const struct verb verb_inspect = {
    .name = "inspect",
    .group = GROUP_SPACES,
    .operands = "SPACE",
    .summary = "Show a space's labels, grade, limits, network and processes",
    .example = "spacerun inspect fix-login",
    .flags = {inspect_flags},
    .min_words = 1,
    .max_words = 1,
    .on_space = show,
};

const struct verb verb_verify = {
    .name = "verify",
    .group = GROUP_SPACES,
    .operands = "SPACE",
    .summary = "Compare the kernel's state of a running space with its plan",
    .example = "spacerun verify fix-login",
    .min_words = 1,
    .max_words = 1,
    .on_space = check,
};
