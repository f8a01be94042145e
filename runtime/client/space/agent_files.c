#include "runtime/client/space/agent_files.h"

#include "policy/agents.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/space/home.h"

static int put_file(const struct home *home, const struct agent *agent,
                    const struct agent_file *file)
{
    scoped_free char *text = agent_file_text(agent, file, &home->space->spec);
    if (home_put(home, file->path, text, strlen(text),
                 file == &agent->settings ? HOME_REPLACES : 0) < 0)
        return fail_context("%s", agent->name);
    return 0;
}

static int write_files(void *context)
{
    const struct home *home = context;
    const bool *on_terminal = home->context;
    int status = 0;
    for (const struct agent *agent = agents; agent->name; agent++) {
        if (!agent_grant(agent, &home->space->spec)) {
            /* Those of a grant that was revoked would still send the agent to the window. */
            if (agent->settings.path)
                home_remove(home, agent->settings.path);
            continue;
        }
        if (agent->settings.path)
            status |= put_file(home, agent, &agent->settings);
        for (size_t i = 0; i < COUNT(agent->first_run) && agent->first_run[i].path; i++)
            if (*on_terminal || !agent->first_run[i].only_on_terminal)
                status |= put_file(home, agent, &agent->first_run[i]);
    }
    return status;
}

int agent_files_write(const struct space *space, bool on_terminal)
{
    return home_visit(space, write_files, &on_terminal);
}
