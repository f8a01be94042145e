#include "runtime/cli/remote/far_keys.h"

#include "policy/grant_spec.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/rpc/request.h"
#include "runtime/host/secrets/lent.h"
#include "runtime/host/secrets/secrets.h"

struct errand {
    const char *verb;
    bool lends;
    client_asker *ask;
};

static json_t *fetch(const struct errand *errand, const char *name)
{
    json_auto_t *secret = errand->ask(json_pack("{ssss}", "op", "secret", "name", name));
    return json_is_string(secret) ? json_incref(secret) : NULL;
}

/* This form changes only the key of a grant that the supervisor has, and brings none back. */
static bool renew(const struct space *space, const json_t *grant, json_t *secret)
{
    const char *id = grant_spec_text(grant, "id");
    json_auto_t *answer = supervisor_ask(
        space, json_pack("{ss s{ssss} s{s{sO}}}", "op", "network.grant", "spec", "id", id, "renews",
                         lent_name(grant), "secrets", "grants", id, secret));
    return answer || error_is(ERR_SPACE_NOT_RUNNING);
}

static void warn_stale(const struct space *space, const json_t *grant)
{
    notice("the key of the grant \"%s\" in space %s could not be read again, and may be out of "
           "date. To send it, run `spacerun --host HOST start %s` where it was granted, or grant "
           "it again.",
           grant_spec_text(grant, "id"), space->id, space_word(space));
}

/* One that the ssh client cannot read leaves its grant as "needs-access". */
static void fetch_for_start(const struct space *space, const json_t *grant,
                            const struct errand *errand)
{
    const char *name = json_string_value(json_array_get(json_object_get(grant, "env"), 0));
    json_auto_t *secret = name && text_after(name, SENT_PREFIX) ? fetch(errand, name) : NULL;
    if (secret)
        secret_keep_if_sent(name, json_string_value(secret));
    if (lent_name(grant) && text_equal(errand->verb, "start") && space_is_running(space) &&
        !(secret && renew(space, grant, secret)))
        warn_stale(space, grant);
}

static void renew_if_stale(const struct space *space, const json_t *grant,
                           const struct errand *errand)
{
    const char *name = lent_name(grant);
    if (!name || !lent_is_stale(space->dir, name) || !space_is_running(space))
        return;
    json_auto_t *secret = errand->lends ? fetch(errand, name) : NULL;
    if (!(secret && renew(space, grant, secret)))
        warn_stale(space, grant);
}

static bool starts(const char *verb)
{
    return text_equal(verb, "start") || text_equal(verb, "restart");
}

static int visit(struct space *space, void *context)
{
    const struct errand *errand = context;
    const json_t *grants = space->readable ? space->spec.network.grants : NULL;
    for (size_t i = 0; i < json_array_size(grants); i++)
        (starts(errand->verb) ? fetch_for_start : renew_if_stale)(space, json_array_get(grants, i),
                                                                  context);
    return 0;
}

void far_keys_prepare(char *const *words, bool lends, client_asker *ask)
{
    struct errand errand = {words[0], lends, ask};
    bool makes_its_space = text_equal(errand.verb, "run") || text_equal(errand.verb, "worker");
    bool concerned =
        starts(errand.verb) || text_equal(errand.verb, "inspect") || (lends && !makes_its_space);
    scoped(store_close) struct store store = STORE_INIT;
    if (!concerned || store_open(&store, NULL) < 0)
        return;
    if (text_equal(errand.verb, "dispatch")) {
        store_each_space(&store, false, visit, &errand);
        return;
    }
    while (*words && !text_equal(*words++, "--"))
        continue;
    /* What follows an attached verb's space is its command or its port. */
    for (; *words; words++) {
        scoped(space_close) struct space space = SPACE_INIT;
        if (space_open(&store, *words, &space) == 0)
            visit(&space, &errand);
        if (lends)
            break;
    }
}
