/* Apart from network/questions.c, because an answer may go on into the project's profile. */
#include "runtime/base/error.h"
#include "runtime/client/network/live.h"
#include "runtime/client/network/questions.h"
#include "runtime/client/profiles.h"
#include "runtime/host/rpc/request.h"

static int check_project(const struct space *space)
{
    if (space->spec.project.far) {
        error_set(ERR_INVALID_OPTION, "with --host, an answer cannot reach the project's profile");
        return fail_hint("Answer for this space, and add the name to the profile on your machine.");
    }
    if (space->spec.project.present)
        return 0;
    error_set(ERR_INVALID_OPTION, "space %s has no project to remember that for", space->id);
    return fail_hint("Answer for this space.");
}

int question_answer(struct space *space, const struct target *target, enum reply reply)
{
    char authority[AUTHORITY_SIZE];
    target_format(target, reply == REPLY_PROJECT ? HTTPS_PORT : 0, authority);
    if (reply == REPLY_ONCE) {
        json_auto_t *passed = supervisor_ask(
            space, json_pack("{s:s, s:s}", "op", "network.once", "target", authority));
        return passed ? 0 : -1;
    }
    if (reply == REPLY_PROJECT && check_project(space) < 0)
        return -1;
    json_auto_t *changed = live_change_rules(space, reply == REPLY_NO ? "disallow" : "allow",
                                             (char *[]){authority, NULL});
    space_unlock(space);
    if (!changed)
        return -1;
    if (reply == REPLY_PROJECT && profile_allow(space->spec.project.path, authority) < 0)
        return fail_context("%s is allowed for this space only", authority);
    return 0;
}
