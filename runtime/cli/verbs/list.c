#include "runtime/cli/show/list.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/cli/show/docker.h"
#include "runtime/cli/template.h"
#include "runtime/client/space/describe.h"
#include "runtime/host/store/spec_json.h"

struct listing {
    const struct args *args;
    json_t **entries;
    size_t count;
};

/* 1 when the space passes, 0 when not, and -1 for a filter that we do not know. */
static int passes(const char *filter, const struct space *space, const json_t *entry)
{
    const char *wanted;
    if ((wanted = text_after(filter, "label="))) {
        scoped_free char *key = text_copy(wanted);
        char *value = key;
        strsep(&value, "=");
        const json_t *label = json_object_get(space->spec.labels, key);
        return label && (!value || text_equal(json_string_value(label), value));
    }
    if ((wanted = text_after(filter, "status=")) || (wanted = text_after(filter, "state=")))
        return text_equal(text_in(entry, "state"), wanted);
    if ((wanted = text_after(filter, "name=")))
        return strstr(text_in(entry, "name"), wanted) != NULL;
    if ((wanted = text_after(filter, "id=")))
        return text_after(space->id, wanted) != NULL;
    error_set(ERR_INVALID_OPTION, "--filter %s is not a filter", filter);
    return fail_hint("Use label=KEY[=VALUE], status=STATE, name=TEXT or id=PREFIX.");
}

static int collect(struct space *space, void *context)
{
    struct listing *listing = context;
    if (!space->readable && !listing->args->json)
        print_error(false);
    if (space->readable && !text_equal(space_label(space, "role"), "space"))
        return 0;
    json_auto_t *entry = space_summary(space);
    for (size_t i = 0; i < args_count(listing->args, "filter"); i++)
        if (passes(args_value_at(listing->args, "filter", i), space, entry) <= 0)
            return 0;
    if (template_given(listing->args) && space->readable)
        json_object_update_new(entry, spec_to_shown_json(&space->spec));
    listing->entries = reallocate(listing->entries, listing->count + 1, sizeof(json_t *));
    listing->entries[listing->count++] = json_incref(entry);
    return 0;
}

static int newest_first(const void *left, const void *right)
{
    const json_t *a = *(json_t *const *)left, *b = *(json_t *const *)right;
    int order = strcmp(text_in(b, "created"), text_in(a, "created"));
    return order ? order : strcmp(text_in(a, "id"), text_in(b, "id"));
}

static int list(struct args *args)
{
    if (template_check(args, docker_listed) < 0)
        return -1;
    for (size_t i = 0; i < args_count(args, "filter"); i++)
        if (passes(args_value_at(args, "filter", i), &(struct space)SPACE_INIT, NULL) < 0)
            return -1;
    scoped(store_close) struct store store = STORE_INIT;
    struct listing listing = {.args = args};
    bool failed = store_open(&store, args_value(args, "owner")) < 0 ||
                  store_each_space(&store, false, collect, &listing) < 0;
    if (listing.count > 0)
        qsort(listing.entries, listing.count, sizeof(json_t *), newest_first);
    json_auto_t *entries = json_array();
    for (size_t i = 0; i < listing.count; i++)
        json_array_append_new(entries, listing.entries[i]);
    free(listing.entries);
    if (failed)
        return -1;
    if (args->json)
        return print_json(json_incref(entries));
    if (template_given(args))
        return template_print(template_given(args), entries, docker_listed);
    if (!args_has(args, "quiet"))
        show_list(entries);
    for (size_t i = 0; args_has(args, "quiet") && i < json_array_size(entries); i++)
        puts(text_in(json_array_get(entries, i), "id"));
    return 0;
}

static const struct flag flags[] = {
    {"filter", 'f', "FILTER", true, "Only label=KEY[=VALUE], status=STATE, name=TEXT or id=PREFIX"},
    {"quiet", 'q', NULL, false, "Only the ids"},
    {"format", 0, "TEMPLATE", false, FORMAT_HELP},
    {"all", 'a', NULL, false, "Accepted for Docker's sake: stopped spaces are always listed"},
    {0},
};

const struct verb verb_list = {
    .name = "list",
    .alias = "ls, ps",
    .group = GROUP_DAILY,
    .operands = "",
    .summary = "List your spaces, with the work and the questions that wait",
    .example = "spacerun list --filter status=running",
    .flags = {flags},
    .run = list,
};
