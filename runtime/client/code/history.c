/* The commits behind the base. They follow the files, so that a command need not wait for them. */
#include <signal.h>

#include "runtime/base/child.h"
#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/client/code/bring_in.h"
#include "runtime/client/code/inside.h"
#include "runtime/client/code/steps.h"

static bool is_due(const struct checkout *checkout)
{
    return *shallow_edge(checkout) && faccessat(checkout->state, "history", F_OK, 0) < 0;
}

/* A shallow clone has no whole history, and a partial one would download it file by file. */
bool history_can_travel(const struct checkout *checkout)
{
    scoped_free char *shallow = text_format("%s/shallow", checkout->git_dir);
    scoped_free char *promisor =
        git_text(&checkout->repo, ARGS("config", "--get-regexp",
                                       "^(remote\\..*\\.promisor|extensions\\.partialclone)$"));
    return access(shallow, F_OK) < 0 && !promisor;
}

static int send_history(const struct checkout *checkout, const char *progress)
{
    scoped_free char *base = text_format("%s^@", shallow_edge(checkout));
    scoped_free char *parents = git_text(&checkout->repo, ARGS("rev-parse", base));
    if (!parents)
        return -1;
    scoped_free char *revisions = text_format("%s\n", parents);
    scoped_process inside = {0};
    struct program receive = {
        .argv = ARGS("history", shallow_edge(checkout)),
        .timeout_ms = 3 * checkout->caps.timeout_ms,
        .progress = progress,
    };
    if (history_can_travel(checkout) &&
        inside_send(checkout, receive, &checkout->repo, revisions, &inside) < 0)
        return -1;
    return replace_file_at(checkout->state, "history", "", 0, false);
}

int transfer_history(struct space *space)
{
    scoped_checkout checkout = {0};
    if (checkout_open(space, NULL, &checkout) < 0 || !is_due(&checkout))
        return 0;
    if (checkout_enter(&checkout) < 0 ||
        send_history(&checkout, "copying the history into the space") < 0)
        notice("the space has the last commit but no history (history_transfer_failed): %s",
               last_error()->message);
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
    close_all_but((int[]){checkout.state}, 1);
    send_history(&checkout, NULL);
    _exit(0);
}

void transfer_history_cancel(pid_t child)
{
    if (child <= 1)
        return;
    kill(child, SIGKILL);
    child_wait(child);
}
