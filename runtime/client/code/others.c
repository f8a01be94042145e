#include "runtime/client/code/others.h"

#include "runtime/base/io.h"
#include "runtime/client/code/choice.h"
#include "runtime/client/code/history.h"
#include "runtime/client/code/inside.h"
#include "runtime/client/code/keys.h"
#include "runtime/client/code/objects.h"

#define SENT "others"
#define SENT_REMOTES "remotes"

static char *joined(const struct paths *items, char between)
{
    char *text = allocate(items->length + 1, 1);
    for (size_t i = 0; i < items->length; i++)
        text[i] = (char)(items->text[i] ?: between);
    return text;
}

/* A repository that only borrows the tips needs a commit of its own, which `git gc` cannot take. */
static int join_tips(const struct checkout *checkout, struct paths *tips, const char *before,
                     const char *base, object_id all)
{
    object_id_copy(all, tips->count ? tips->text : before);
    if (tips->count > 0 && *before)
        paths_add_once(tips, before);
    if (tips->count == 0 || (tips->count == 1 && text_equal(checkout->refs_dir, checkout->git_dir)))
        return 0;
    scoped_free char *tree = text_format("%s^{tree}", *base ? base : tips->text);
    const char *const fixed[] = {"commit-tree", "--no-gpg-sign", "-m", "Other branches", tree};
    scoped_free const char **argv = allocate(COUNT(fixed) + 2 * tips->count + 1, sizeof *argv);
    const char **word = mempcpy(argv, fixed, sizeof fixed);
    for_each_path (tip, tips) {
        *word++ = "-p";
        *word++ = tip;
    }
    return objects_write(checkout, &(struct repo){.git_dir = checkout->refs_dir}, argv, all);
}

struct sending {
    const struct checkout *checkout;
    struct repo from;
    const char *base, *before; /* the space has what these reach */
    object_id all;
    bool files_follow;
};

static char *list_new_objects(const struct sending *sending)
{
    if (text_equal(sending->all, sending->before))
        return text_copy("");
    return objects_list(sending->checkout, &sending->from, arrival_is(sending->checkout, "partial"),
                        ARGS(sending->files_follow ? "--filter=tree:0" : "", sending->all, "--not",
                             sending->base, sending->before, "--"));
}

/* A tag may lead to its commit through other tags. */
static char *list_tags(const struct sending *sending, const struct paths *tags)
{
    scoped_free char *ids = joined(tags, '\n');
    scoped_process git = {0};
    struct program list = {.argv = ARGS("rev-list", "--objects", "--no-object-names", "--no-walk",
                                        "--missing=allow-any", "--filter=tree:0", "--stdin"),
                           .input = ids,
                           .input_length = tags->length};
    if (tags->count == 0)
        return text_copy("");
    return git_run(&sending->from, list, &git) < 0 ? NULL : pointer_take(&git.out.text);
}

static int send_objects(const struct sending *sending, const struct choice *choice)
{
    const struct checkout *checkout = sending->checkout;
    bool partial = arrival_is(checkout, "partial");
    if (*sending->all && keys_check_history(checkout, &sending->from, partial, sending->all) < 0)
        return -1;
    scoped_free char *behind = list_new_objects(sending);
    scoped_free char *tags = behind ? list_tags(sending, &choice->tag_objects) : NULL;
    if (!tags || (!*behind && !*tags))
        return tags ? 0 : -1;
    scoped_free char *edges = *behind ? history_edges(checkout, sending->all) : text_copy("");
    scoped_free char *objects = text_format("%s%s", behind, tags);
    scoped_process inside = {0};
    struct program receive = {
        .argv = ARGS("more_objects", edges, partial || sending->files_follow ? "promised" : ""),
        .progress = "copying other branches into the space",
    };
    return edges ? inside_send(checkout, receive, &sending->from, objects, &inside) : -1;
}

static int send_changes(struct checkout *checkout, struct refs *refs, struct sending *sending)
{
    scoped(choice_free) struct choice choice = {0};
    if (choice_make(checkout, sending->base, &choice) < 0)
        return -1;
    scoped_free char *orders = joined(&choice.orders, '\n');
    scoped_free char *sent = read_file_at(checkout->state, SENT, MEBIBYTES(64), NULL);
    if (text_equal(orders, sent ?: ""))
        return 0;
    if (join_tips(checkout, &choice.tips, sending->before, sending->base, sending->all) < 0 ||
        send_objects(sending, &choice) < 0)
        return -1;
    scoped_process inside = {0};
    struct program set = {.argv = ARGS("refs", sending->all, sending->base),
                          .input = orders,
                          .input_length = strlen(orders)};
    scoped_free char *remotes = joined(&choice.remotes, ' ');
    if (inside_run(checkout, set, &inside) < 0 ||
        refs_set(checkout, refs, REF_OTHERS, sending->all) < 0 ||
        replace_file_at(checkout->state, SENT_REMOTES, remotes, strlen(remotes), false) < 0)
        return -1;
    return replace_file_at(checkout->state, SENT, orders, strlen(orders), false);
}

void others_send(struct checkout *checkout, struct refs *refs, const char *base, bool files_follow)
{
    struct sending sending = {checkout, checkout->repo, base, refs->id[REF_OTHERS],
                              .files_follow = files_follow};
    sending.from.objects = checkout->refs_dir;
    if (send_changes(checkout, refs, &sending) < 0)
        checkout_warn(checkout, "other branches, tags and remotes stayed behind: %s",
                      last_error()->message);
}

void others_forget(const struct checkout *checkout, struct refs *refs)
{
    unlinkat(checkout->state, SENT, 0);
    refs_set(checkout, refs, REF_OTHERS, "");
}

bool others_are_due(const struct checkout *checkout)
{
    return faccessat(checkout->state, SENT_REMOTES, F_OK, 0) == 0 &&
           faccessat(checkout->state, SENT, F_OK, 0) < 0;
}

char *others_remotes(const struct checkout *checkout)
{
    return read_file_at(checkout->state, SENT_REMOTES, MEBIBYTES(1), NULL) ?: text_copy("");
}

char *others_left_out(const struct refs *refs)
{
    return text_format("^%s", refs->id[*refs->id[REF_OTHERS] ? REF_OTHERS : REF_START]);
}
