/*
 * G13: the home is the agent's, and it may be changing it right now. So nothing in it is opened but
 * folders, by way of no link. A file is made whole outside the home, and only then gets its name
 * there, which neither follows a link nor waits on a FIFO.
 */
#include "runtime/client/space/agent_files.h"

#include <stdio.h>
#include <sys/stat.h>

#include "policy/agents.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

/* Opens the folder that holds this path of the home, and makes what is missing of it. */
static int open_folder_of(const struct space *space, const char *path)
{
    scoped_fd folder = open_dir_at(space->dir, "home");
    for (const char *slash; folder >= 0 && (slash = strchr(path, '/')); path = slash + 1) {
        scoped_free char *name = text_format("%.*s", (int)(slash - path), path);
        scoped_fd above = fd_take(&folder);
        bool made = mkdirat(above, name, 0700) == 0;
        if (!made && errno != EEXIST)
            return -1;
        folder = open_beneath(above, name, O_RDONLY | O_DIRECTORY, 0);
        if (folder >= 0 && made && space_give(space, folder) < 0)
            return -1;
    }
    return fd_take(&folder);
}

static int write_draft(const struct space *space, const char *draft, const char *text)
{
    unlinkat(space->dir, draft, 0); /* one that a kill left may have a name in the home too */
    scoped_fd file = openat(space->dir, draft, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file < 0 || write_all(file, text, strlen(text)) < 0 ? -1 : space_give(space, file);
}

static int put_file(const struct space *space, const struct agent *agent,
                    const struct agent_file *file)
{
    bool replaces = file == &agent->settings;
    const char *name = basename(file->path);
    scoped_fd folder = open_folder_of(space, file->path);
    /* A link or a file in a folder's place is something of the agent's that is there already. */
    if (!replaces &&
        (folder < 0 ? errno == ELOOP || errno == ENOTDIR
                    : fstatat(folder, name, &(struct stat){0}, AT_SYMLINK_NOFOLLOW) == 0))
        return 0;

    scoped_free char *text = agent_file_text(agent, file, &space->spec);
    scoped_free char *draft = text_format("agent-file.%d.new", (int)gettid());
    bool done = folder >= 0 && write_draft(space, draft, text) == 0 &&
                (replaces ? renameat(space->dir, draft, folder, name) == 0
                          : linkat(space->dir, draft, folder, name, 0) == 0 || errno == EEXIST);
    if (!done)
        error_set_errno(ERR_STORE_WRITE_FAILED, "cannot write ~/%s in the space, for %s",
                        file->path, agent->name);
    unlinkat(space->dir, draft, 0);
    return done ? 0 : -1;
}

/* Those of a grant that was revoked would still send the agent to the window. */
static void remove_settings(const struct space *space, const struct agent *agent)
{
    const char *path = agent->settings.path, *name = basename(path);
    scoped_free char *above = text_format("home/%.*s", (int)(name - path), path);
    scoped_fd folder = open_beneath(space->dir, above, O_PATH | O_DIRECTORY, 0);
    if (folder >= 0)
        unlinkat(folder, name, 0);
}

int agent_files_write(const struct space *space, bool on_terminal)
{
    int status = 0;
    for (const struct agent *agent = agents; agent->name; agent++) {
        if (!agent_grant(agent, &space->spec)) {
            if (agent->settings.path)
                remove_settings(space, agent);
            continue;
        }
        if (agent->settings.path)
            status |= put_file(space, agent, &agent->settings);
        for (size_t i = 0; i < COUNT(agent->first_run) && agent->first_run[i].path; i++)
            if (on_terminal || !agent->first_run[i].only_on_terminal)
                status |= put_file(space, agent, &agent->first_run[i]);
    }
    return status;
}
