/*
 * A change is tried on the record in memory, sent to the supervisor, and only then saved. So one
 * that is refused leaves no trace, and a full disk never keeps a revocation from taking effect.
 * The supervisor gets the change and not the result: the control routes may have altered its copy.
 */
#include "runtime/client/network/live.h"

#include "policy/grant_spec.h"
#include "policy/plan.h"
#include "policy/rules.h"
#include "runtime/base/json.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/output.h"
#include "runtime/host/rpc/request.h"
#include "runtime/sandbox/rootfs/plan.h"
#include "runtime/supervisor/egress/egress.h"

struct edit {
    struct store store;
    struct space space;
    json_t *network; /* in the record */
    json_t *answer;  /* the supervisor's; NULL for a stopped space */
};
#define EDIT_INIT                                \
    {                                            \
        .store = STORE_INIT, .space = SPACE_INIT \
    }

static void edit_close(struct edit *edit)
{
    json_decref(edit->answer);
    space_close(&edit->space);
    store_close(&edit->store);
}

static int edit_find(struct edit *edit, const struct args *args)
{
    if (store_open(&edit->store, args_value(args, "owner")) < 0)
        return -1;
    return space_open(&edit->store, args->words[0], &edit->space);
}

static int edit_lock(struct edit *edit)
{
    if (space_lock(&edit->space) < 0)
        return -1;
    edit->network = json_object_get(edit->space.record, "network");
    if (!json_is_array(json_object_get(edit->network, "grants")))
        return fail(ERR_SPACE_DAMAGED, "the record of space %s has no network", edit->space.id);
    return 0;
}

/* Takes over the request. */
static int edit_send(struct edit *edit, json_t *request)
{
    edit->answer = supervisor_ask(&edit->space, request);
    return edit->answer || error_is(ERR_SPACE_NOT_RUNNING) ? 0 : -1;
}

static int edit_save(const struct edit *edit, const struct args *args)
{
    if (space_save(&edit->space) < 0)
        return edit->answer ? fail_context("the change holds only until the space stops") : -1;
    if (!args->json)
        return 0;
    json_auto_t *recorded = network_describe(edit->network);
    const json_t *now = edit->answer ? edit->answer : recorded;
    return print_json(json_pack("{s:O?, s:O?}", "network", json_object_get(now, "network"),
                                "grants", json_object_get(now, "grants")));
}

static json_t *change_from_words(const struct args *args, const char *key)
{
    if (text_equal(key, "mode"))
        return json_pack("{s:o}", key, json_text(args->words[1]));
    json_t *names = json_array();
    for (int i = 1; i < args->word_count; i++)
        json_array_append_new(names, json_text(args->words[i]));
    return json_pack("{s:o}", key, names);
}

int live_change_rules(const struct args *args, const char *key)
{
    scoped(edit_close) struct edit edit = EDIT_INIT;
    if (edit_find(&edit, args) < 0 || edit_lock(&edit) < 0)
        return -1;
    json_auto_t *change = change_from_words(args, key);
    json_auto_t *before = json_deep_copy(edit.network);
    json_object_set_new(change, "op", json_string("network.change"));
    if (rules_change(edit.network, change) < 0 || edit_send(&edit, json_incref(change)) < 0)
        return -1;
    /* No failure, since it is refused as asked. But a slip of the finger would look the same. */
    if (text_equal(key, "disallow") && json_equal(before, edit.network) &&
        !json_is_true(json_object_get(edit.answer, "changed")))
        notice("nothing changed: that was not allowed");
    return edit_save(&edit, args);
}

static bool space_can_read(const json_t *record, const char *path)
{
    const json_t *mounts = json_object_get(record, "ro");
    for (size_t i = 0; i < json_array_size(mounts); i++) {
        const char *source = grant_spec_text(json_array_get(mounts, i), "source");
        if (source && lies_within(path, source))
            return true;
    }
    return !json_object_get(record, "image") && system_holds(path);
}

static int check_not_shared(const json_t *network, const json_t *record)
{
    json_auto_t *paths = network_secret_paths(network);
    for (size_t i = 0; i < json_array_size(paths); i++) {
        const char *path = json_string_value(json_array_get(paths, i));
        if (space_can_read(record, path)) {
            error_set(ERR_INVALID_GRANT, "the space can read %s", path);
            return fail_hint(
                "Keep the key outside the system's folders and those given with --ro.");
        }
    }
    return 0;
}

int live_grant(const struct args *args)
{
    scoped(edit_close) struct edit edit = EDIT_INIT;
    json_auto_t *spec = grant_from_option(args->words[1]);
    if (!spec || edit_find(&edit, args) < 0)
        return -1;
    /* Before the lock, since a command may wait for its user. */
    json_auto_t *alone = json_pack("{s:[O]}", "grants", spec);
    if (check_not_shared(alone, edit.space.record) < 0)
        return -1;
    json_auto_t *secrets = network_read_secrets(alone, true);
    if (!secrets || edit_lock(&edit) < 0)
        return -1;

    json_t *specs = json_object_get(edit.network, "grants");
    int index = grant_spec_find(specs, grant_spec_text(spec, "id"));
    if (index >= 0)
        json_array_set(specs, (size_t)index, spec);
    else if (json_array_size(specs) < MAX_GRANTS)
        json_array_append(specs, spec);
    else
        return fail(ERR_INVALID_GRANT, "a space has at most %d grants", MAX_GRANTS);
    if (edit_send(&edit, json_pack("{s:s, s:O, s:O}", "op", "network.grant", "spec", spec,
                                   "secrets", secrets)) < 0)
        return -1;
    return edit_save(&edit, args);
}

int live_revoke(const struct args *args)
{
    scoped(edit_close) struct edit edit = EDIT_INIT;
    const char *id = args->words[1];
    if (edit_find(&edit, args) < 0 || edit_lock(&edit) < 0 ||
        edit_send(&edit, json_pack("{s:s, s:o}", "op", "network.revoke", "id", json_text(id))) < 0)
        return -1;
    json_t *specs = json_object_get(edit.network, "grants");
    int index = grant_spec_find(specs, id);
    if (index >= 0) {
        json_array_remove(specs, (size_t)index);
    } else if (!json_is_true(json_object_get(edit.answer, "changed"))) {
        error_set(ERR_GRANT_NOT_FOUND, "space %s has no grant \"%.64s\"", edit.space.id, id);
        return fail_hint("`spacerun inspect %s` lists its grants.", edit.space.id);
    }
    return edit_save(&edit, args);
}
