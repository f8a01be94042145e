#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/client/network/questions.h"

static int collect(struct space *space, void *entries)
{
    struct questions questions;
    if (questions_list(space, &questions) < 0)
        return -1;
    for (const struct question *each = questions.list; each < questions.list + questions.count;
         each++)
        json_array_append_new(
            entries, json_pack("{s:s, s:s?, s:s, s:i, s:I, s:i, s:b}", "space", space->id, "name",
                               space_label(space, "name"), "host", each->target.host, "port",
                               each->target.port, "ageMs", (json_int_t)each->age_ms, "waiting",
                               (int)each->waiting, "hasGrant", each->has_grant));
    return 0;
}

static void print_requests(const json_t *entries)
{
    json_auto_t *rows = json_pack("[[sssss]]", "SPACE", "DESTINATION", "AGE", "WAITING", "NAME");
    bool any_has_grant = false;
    for (size_t i = 0; i < json_array_size(entries); i++) {
        const char *id, *host;
        json_t *name;
        int port, waiting, has_grant;
        json_int_t age_ms;
        json_unpack(json_array_get(entries, i), "{s:s, s:o, s:s, s:i, s:I, s:i, s:b}", "space", &id,
                    "name", &name, "host", &host, "port", &port, "ageMs", &age_ms, "waiting",
                    &waiting, "hasGrant", &has_grant);
        any_has_grant |= has_grant;
        json_array_append_new(
            rows,
            json_pack("[sooos]", id, json_sprintf("%s:%d%s", host, port, has_grant ? " *" : ""),
                      json_sprintf("%llds", age_ms / 1000), json_sprintf("%d", waiting),
                      json_string_value(name) ?: ""));
    }
    print_table(stdout, rows);
    fflush(stdout);
    if (any_has_grant)
        notice("* its grant works without that, and a tunnel would let the agent use other keys");
    if (json_array_size(entries) > 0)
        notice(
            "answer with `spacerun allow [--once|--always] SPACE DESTINATION`, or with `disallow`");
}

static int requests(struct args *args)
{
    scoped(store_close) struct store store = STORE_INIT;
    scoped(space_close) struct space space = SPACE_INIT;
    json_auto_t *entries = json_array();
    if (store_open(&store, args_value(args, "owner")) < 0 ||
        (args->word_count == 0
             ? store_each_space(&store, false, collect, entries) < 0
             : space_open(&store, args->words[0], &space) < 0 || collect(&space, entries) < 0))
        return -1;
    if (args->json)
        return print_json(json_incref(entries));
    print_requests(entries);
    return 0;
}

const struct verb verb_requests = {
    .name = "requests",
    .group = GROUP_NETWORK,
    .operands = "[SPACE]",
    .summary = "List the names that spaces with --ask wait to reach",
    .example = "spacerun requests web",
    .max_words = 1,
    .run = requests,
};
