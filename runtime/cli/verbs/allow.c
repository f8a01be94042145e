#include "policy/rules.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/client/network/live.h"
#include "runtime/client/network/questions.h"
#include "runtime/client/space/describe.h"

static const struct flag flags[] = {
    {"allow-private", 0, NULL, false, "The names may resolve to private addresses"},
    {"allow-address", 0, NULL, false, "They are not names, but each an ADDRESS:PORT"},
    {"service", 0, NULL, false, "They are not names, but each a service: [PORT:][HOST:]PORT"},
    {"once", 0, NULL, false, "With --ask: only what waits, and what follows within a minute"},
    {"always", 0, NULL, false, "Also add them to the profile of the space's project"},
    {0},
};

static int answer_each(struct space *space, const struct args *args, enum reply reply)
{
    json_auto_t *entries = json_array();
    for (char *const *word = args->words + 1; *word; word++)
        if (rules_add(entries, *word, RULES_ALLOW) < 0)
            return -1;
    for (size_t i = 0; i < json_array_size(entries); i++)
        if (text_after(json_string_value(json_array_get(entries, i)), "*."))
            return fail(ERR_INVALID_DOMAIN,
                        "--once and --always take exact names, and no wildcard");
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *entry = json_string_value(json_array_get(entries, i));
        scoped_free char *text = text_format("%s%s", entry, strchr(entry, ':') ? "" : ":443");
        struct target target;
        target_split(text, strlen(text), &target);
        if (question_answer(space, &target, reply) < 0)
            return -1;
    }
    json_auto_t *details = space_details(space);
    if (!details)
        return -1;
    return print_if_json(args->json,
                         json_pack("{s:O, s:O}", "network", json_object_get(details, "network"),
                                   "grants", json_object_get(details, "grants")));
}

static int allow(struct space *space, const struct args *args)
{
    bool names_more = args_has(args, "allow-private") || args_has(args, "allow-address");
    if (names_more + args_has(args, "service") + args_has(args, "once") + args_has(args, "always") >
        1)
        return fail(ERR_INVALID_OPTION,
                    "--service, --once and --always cannot be combined with another kind");
    if (args_has(args, "once") || args_has(args, "always"))
        return answer_each(space, args, args_has(args, "once") ? REPLY_ONCE : REPLY_PROJECT);
    const char *key = args_has(args, "service")         ? "allowService"
                      : args_has(args, "allow-address") ? "allowAddress"
                      : args_has(args, "allow-private") ? "allowPrivate"
                                                        : "allow";
    return print_if_json(args->json, live_change_rules(space, key, args->words + 1));
}

const struct verb verb_allow = {
    .name = "allow",
    .group = GROUP_NETWORK,
    .operands = "SPACE NAME...",
    .summary = "Let a space reach names: NAME[:PORT], *.NAME or @PRESET",
    .example = "spacerun allow web @npm git.example.org:22",
    .flags = {flags},
    .min_words = 2,
    .max_words = ANY_NUMBER,
    .on_space = allow,
};
