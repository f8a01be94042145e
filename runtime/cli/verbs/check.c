/* Builds and verifies a real space, and runs nothing in it, so it needs no program of the host's.
 */
#include <sys/utsname.h>

#include "policy/labels.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/output.h"
#include "runtime/client/space/start_stop.h"
#include "runtime/confine/confine.h"
#include "runtime/host/rpc/request.h"
#include "runtime/sandbox/sandbox.h"

/* The supervisor's status of a trial space. */
static json_t *try_space(const struct args *given, bool with_overlay)
{
    scoped(args_free) struct args args = {.verb = given->verb, .flags = json_copy(given->flags)};
    scoped_free char *helpers = installed_path("libexec/spacerun:/mnt/check");
    if (with_overlay)
        args_add(&args, "ro", helpers);
    scoped(store_close) struct store store = STORE_INIT;
    scoped(space_close) struct space space = SPACE_INIT;
    scoped_fd lifeline = -1;
    json_auto_t *secrets = NULL;
    json_auto_t *record = record_and_store_from_options(&store, &args, NULL, &secrets);
    json_object_set_new(json_object_get(record, "labels"), LABEL_PREFIX ".role",
                        json_string("setup"));
    if (json_object_set_new(record, "throwaway", json_true()) < 0 ||
        space_create(&store, record, &space) < 0)
        return NULL;
    bool started = space_start(&space, &(struct start_options){.secrets = secrets,
                                                               .lifeline = &lifeline}) == 0;
    json_t *status = started ? supervisor_ask(&space, json_pack("{s:s}", "op", "status")) : NULL;
    space_roll_back(&space);
    return status;
}

static void print_report(const json_t *report, const char *kernel)
{
    const char *name;
    json_t *value;
    json_auto_t *rows = json_pack("[[ss]]", "FEATURE", "WORKS");
    json_object_foreach (json_object_get(report, "features"), name, value)
        json_array_append_new(rows, json_pack("[ss]", name, json_is_true(value) ? "yes" : "no"));
    printf("spacerun " SPACERUN_VERSION " works on Linux %s, at grade %s.\n\n", kernel,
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
    json_auto_t *advice = json_array();
    json_auto_t *status = try_space(args, true);
    bool overlay = status != NULL;
    if (!overlay) {
        scoped_free char *cause =
            text_format("--ro and --image need overlayfs: %s", last_error()->message);
        json_array_append_new(advice, json_text(cause));
        if (!(status = try_space(args, false)))
            return report_unavailable(args);
    }
    const char *grade = json_string_value(json_object_get(status, "grade")),
               *logout = logout_advice();
    bool strong = text_equal(grade, "strong"), landlock = landlock_abi() >= 2;
    if (!strong)
        json_array_append(advice, json_object_get(status, "gradeAdvice"));
    if (!landlock)
        json_array_append_new(advice,
                              json_string("Landlock, the second wall around files, needs Linux "
                                          "5.19 or later with landlock in the lsm= list."));
    if (logout)
        json_array_append_new(advice, json_text(logout));

    struct utsname machine;
    uname(&machine);
    json_auto_t *report = json_pack(
        "{s:b, s:s, s:s, s:s, s:s, s:b, s:s, s:{s:b, s:b, s:b, s:b, s:b, s:b, s:b, s:b}, s:O}",
        "available", true, "version", SPACERUN_VERSION, "os", "linux", "arch",
        text_equal(machine.machine, "x86_64") ? "amd64" : "arm64", "kernel", machine.release,
        "hostIsolation", true, "grade", grade, "features", "namespaces", true, "seccomp", true,
        "veth", true, "nftables", true, "overlay", overlay, "landlock", landlock, "cgroups", strong,
        "outlivesLogout", !logout, "advice", advice);
    if (args->json)
        return print_json(json_incref(report));
    print_report(report, machine.release);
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
