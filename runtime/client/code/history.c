/*
 * The commits behind the base. A small history goes in with the files. Of a large one, only the
 * commits do: old trees and files follow while the command runs, and a git that needs one sooner
 * waits for it (see code.sh). What a space's seed has is not sent again.
 */
#include "runtime/client/code/history.h"

#include <signal.h>

#include "runtime/base/child.h"
#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/client/code/inside.h"
#include "runtime/client/code/objects.h"
#include "runtime/client/code/others.h"
#include "runtime/client/code/seed.h"
#include "runtime/client/code/steps.h"

#define SMALL_OBJECTS 20000
#define SMALL_KIBIBYTES 16384
#define EDGES_LENGTH 32768 /* they travel in one argument */
#define NO_HISTORY "the space has the last commit but no history (history_transfer_failed): %s"

const char *shallow_edge(const struct checkout *checkout)
{
    return arrival_is(checkout, "shallow") ? arrival_id(checkout, "base") : "";
}

char *history_last_objects(const struct checkout *checkout, const struct repo *from)
{
    return objects_list(checkout, from, arrival_is(checkout, "partial"),
                        ARGS("--no-walk", arrival_id(checkout, "start"),
                             arrival_id(checkout, "staged"), arrival_id(checkout, "base"), "--"));
}

static uint64_t figure(const char *report, const char *label)
{
    const char *line = strstr(report, label);
    return line ? strtoull(line + strlen(label), NULL, 10) : 0;
}

/* Measures the repository, which costs no walk. Borrowed objects are not counted, so may be many.
 */
bool history_is_small(const struct checkout *checkout)
{
    scoped_free char *report = git_text(&checkout->repo, ARGS("count-objects", "-v"));
    return report && !strstr(report, "\nalternate: ") &&
           figure(report, "count: ") + figure(report, "\nin-pack: ") <= SMALL_OBJECTS &&
           figure(report, "\nsize: ") + figure(report, "\nsize-pack: ") <= SMALL_KIBIBYTES;
}

/* Its other edges name commits that stay behind. */
char *history_edges(const struct checkout *checkout, const char *tip)
{
    struct repo from = checkout->repo;
    from.objects = checkout->refs_dir;
    scoped_free char *path = text_format("%s/shallow", checkout->git_dir);
    scoped_free char *cuts = read_file_at(AT_FDCWD, path, MEBIBYTES(64), NULL);
    scoped_free char *roots =
        cuts ? git_text(&from, ARGS("rev-list", "--max-parents=0", tip, "--")) : text_copy("");
    if (roots && strlen(roots) > EDGES_LENGTH)
        error_set(ERR_GIT_COMMAND_FAILED, "the shallow clone is cut off at too many commits");
    if (!roots || strlen(roots) > EDGES_LENGTH)
        return NULL;
    char *edges = allocate(strlen(roots) + 1, 1), *end = edges;
    for (char *rest = roots, *root; cuts && (root = strsep(&rest, "\n"));)
        if (strstr(cuts, root))
            end = stpcpy(stpcpy(end, end == edges ? "" : "\n"), root);
    return edges;
}

static char *with_all_commits(const struct checkout *checkout, const struct repo *from)
{
    scoped_process commits = {0};
    struct program list = {.argv = ARGS("rev-list", shallow_edge(checkout), "--"),
                           .timeout_ms = checkout->caps.timeout_ms,
                           .output_limit = MEBIBYTES(1024)};
    scoped_free char *last =
        git_run(from, list, &commits) < 0 ? NULL : history_last_objects(checkout, from);
    return last ? text_format("%s%s", commits.out.text, last) : NULL;
}

int history_plan(struct checkout *checkout, const struct repo *from, struct first_pack *pack)
{
    const char *base = shallow_edge(checkout);
    pack->edges = *base ? history_edges(checkout, base) : text_copy("");
    if (pack->edges && !text_equal(pack->edges, base)) {
        pack->rest_follows = !history_is_small(checkout);
        pack->objects = pack->rest_follows
                            ? with_all_commits(checkout, from)
                            : objects_list(checkout, from, arrival_is(checkout, "partial"),
                                           ARGS(arrival_id(checkout, "start"), "--"));
    }
    if (pack->objects)
        return 0;
    if (!text_equal(pack->edges, base))
        checkout_warn(checkout, NO_HISTORY, last_error()->message);
    first_pack_free(pack);
    *pack = (struct first_pack){history_last_objects(checkout, from), text_copy(base),
                                .rest_follows = false};
    return pack->objects ? 0 : -1;
}

void first_pack_free(struct first_pack *pack)
{
    free(pack->objects);
    free(pack->edges);
}

static bool is_due(const struct checkout *checkout)
{
    return *shallow_edge(checkout) && faccessat(checkout->state, "history", F_OK, 0) < 0;
}

static int send_history(const struct checkout *checkout, const char *progress)
{
    const char *base = shallow_edge(checkout);
    bool partial = arrival_is(checkout, "partial");
    struct repo from = checkout->repo;
    from.objects = checkout->refs_dir;
    struct refs refs;
    json_auto_t *seed = seed_of(checkout);
    const char *shared = json_is_true(json_object_get(seed, "hasHistory"))
                             ? json_string_value(json_object_get(seed, "commit"))
                             : "";
    scoped_free char *objects =
        refs_read(checkout, &refs) < 0
            ? NULL
            : objects_list(checkout, &from, partial,
                           ARGS(base, refs.id[REF_OTHERS], "--not", shared, "--"));
    scoped_process inside = {0};
    struct program receive = {
        .argv = ARGS("history", base, partial ? "partial" : ""),
        .timeout_ms = 3 * checkout->caps.timeout_ms,
        .progress = progress,
    };
    if (objects && inside_send(checkout, receive, &from, objects, &inside) == 0)
        return replace_file_at(checkout->state, "history", "", 0, false);
    struct error reason = *last_error();
    process_clear(&inside);
    inside_run(checkout,
               (struct program){.argv = ARGS("history_lost", base, partial ? "partial" : "")},
               &inside);
    others_forget(checkout, &refs);
    *last_error() = reason;
    return -1;
}

int transfer_history(struct space *space)
{
    scoped_checkout checkout = {0};
    if (checkout_open(space, NULL, &checkout) < 0 || !is_due(&checkout))
        return 0;
    struct refs refs;
    if (checkout_enter(&checkout) < 0 ||
        send_history(&checkout, "copying the history into the space") < 0)
        notice(NO_HISTORY, last_error()->message);
    else if (others_are_due(&checkout) && refs_read(&checkout, &refs) == 0)
        others_send(&checkout, &refs, shallow_edge(&checkout), false);
    checkout_leave(&checkout);
    seed_add_history(&checkout);
    return 0;
}

int transfer_history_start(struct space *space)
{
    scoped_checkout checkout = {0};
    if (checkout_open(space, NULL, &checkout) < 0 || !is_due(&checkout))
        return 0;
    pid_t child = child_fork(CHILD_OWN_GROUP);
    if (child != 0)
        return child < 0 ? 0 : child;

    /*
     * It must hold neither the space's lifeline nor its lock, and the terminal's signals are for
     * the command. It says nothing, as the command has the screen; transfer_history() tries again.
     */
    close_all_but((int[]){checkout.state, space->store->dir}, 2);
    if (send_history(&checkout, NULL) == 0)
        seed_add_history(&checkout);
    _exit(0);
}

void transfer_history_cancel(pid_t child)
{
    if (child <= 1)
        return;
    kill(child, SIGKILL);
    child_wait(child);
}
