/*
 * G1. People keep these files in a repository of dotfiles, and link them, so links are followed.
 * But a skill may be a stranger's, and a link in it may lead anywhere. So a link leaves its own
 * tree only near the top, where the user made it, and only for a page of text or for another skill.
 */
#include "runtime/client/day/settings.h"

#include <sys/stat.h>
#include <time.h>

#include "policy/plan.h"
#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/space/home.h"
#include "runtime/client/space/ro_mounts.h"
#include "runtime/host/store/host_paths.h"

#define MOST_ENTRIES 5000
#define MOST_BYTES (64 * MIB)
#define MOST_DEPTH 12

struct setting {
    char *path, *text;
    size_t length;
    unsigned flags;
};

struct gathering {
    const char *project;
    int64_t since;
    struct setting *list;
    size_t count, entries, bytes;
    bool is_cut;
};

static void gathering_free(struct gathering *all)
{
    for (size_t i = 0; i < all->count; i++) {
        free(all->list[i].path);
        free(all->list[i].text);
    }
    free(all->list);
}

static int64_t nanoseconds(struct timespec time)
{
    return (int64_t)time.tv_sec * 1000000000 + time.tv_nsec;
}

int64_t settings_clock(void)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME_COARSE, &now);
    return nanoseconds(now);
}

static void take_file(struct gathering *all, const char *real, const char *inside,
                      const struct stat *found)
{
    struct setting file = {0};
    if (!(file.text = read_file_at(AT_FDCWD, real, MOST_BYTES - all->bytes, &file.length))) {
        notice("%s stays behind: %s", real,
               errno == EFBIG ? "settings may take up to 64 MiB" : strerror(errno));
        return;
    }
    file.path = text_copy(inside);
    file.flags = (nanoseconds(found->st_ctim) >= all->since ? HOME_REPLACES : 0) |
                 (found->st_mode & S_IXUSR ? HOME_EXECUTABLE : 0);
    all->bytes += file.length;
    all->list = reallocate(all->list, all->count + 1, sizeof file);
    all->list[all->count++] = file;
}

static bool is_page(const char *real, const struct stat *found)
{
    return S_ISREG(found->st_mode) && text_equal(strrchr(real, '.'), ".md");
}

static bool is_skill(const char *real)
{
    scoped_free char *page = text_format("%s/SKILL.md", real);
    return access(page, F_OK) == 0;
}

/* Whether a path that leads out of its tree is taken all the same. */
static bool may_leave(const struct gathering *all, const char *path, const char *real,
                      const struct stat *found, int depth)
{
    /* Where a link in the project leads is the agent's choice, be it to ignored files there. */
    if (path_follows_link_in(path, all->project))
        return false;
    if (depth == 0 && S_ISDIR(found->st_mode))
        return !holds_credentials(real);
    return depth <= 1 && (is_page(real, found) || is_skill(real));
}

static void gather(struct gathering *all, const char *path, const char *tree, const char *inside,
                   int depth);

static void gather_folder(struct gathering *all, const char *real, const char *tree,
                          const char *inside, int depth)
{
    scoped(dir_close) DIR *list = opendir(real);
    for (const struct dirent *entry; list && !all->is_cut && (entry = readdir(list));) {
        /* .env and .git among them */
        if (entry->d_name[0] == '.' || text_equal(entry->d_name, "node_modules"))
            continue;
        scoped_free char *path = text_format("%s/%s", real, entry->d_name);
        scoped_free char *target = text_format("%s/%s", inside, entry->d_name);
        gather(all, path, tree, target, depth + 1);
    }
}

static void gather(struct gathering *all, const char *path, const char *tree, const char *inside,
                   int depth)
{
    struct stat found;
    scoped_free char *real = realpath(path, NULL);
    all->is_cut |= ++all->entries > MOST_ENTRIES;
    if (!real || stat(real, &found) < 0 || depth > MOST_DEPTH || all->is_cut)
        return;
    bool leaves = !tree || !lies_within(real, tree) || strstr(real + strlen(tree), "/.");
    if (leaves && !may_leave(all, path, real, &found, depth))
        notice("%s stays behind: it is a link to %s", path, real);
    else if (S_ISREG(found.st_mode))
        take_file(all, real, inside, &found);
    else if (S_ISDIR(found.st_mode) &&
             (leaves || !lies_within(path, real) || text_equal(path, real)))
        gather_folder(all, real, leaves ? real : tree, inside, depth);
}

static int put_all(void *context)
{
    const struct home *home = context;
    const struct gathering *all = home->context;
    int status = 0;
    for (const struct setting *file = all->list; file < all->list + all->count; file++)
        status |= home_put(home, file->path, file->text, file->length, file->flags);
    return status;
}

size_t settings_bring(const struct space *space, const struct agent_verb *agent, int64_t since)
{
    if (!agent->settings.folder)
        return 0;
    const char *moved = getenv(agent->settings.variable);
    scoped_free char *folder =
        moved && *moved == '/' ? text_format("%s/%s", moved, agent->settings.beneath)
                               : text_format("%s/%s", getenv("HOME") ?: "", agent->settings.folder);
    scoped(gathering_free) struct gathering all = {.project = space->spec.project.path,
                                                   .since = since};
    const char *name;
    for (unsigned i = 0; (name = agent_verb_setting(agent, i)); i++) {
        scoped_free char *path = text_format("%s/%s", folder, name);
        scoped_free char *inside = text_format("%s/%s", agent->settings.folder, name);
        gather(&all, path, NULL, inside, 0);
    }
    if (all.is_cut)
        notice("only the first %d entries of your settings in %s go in", MOST_ENTRIES, folder);
    if (all.count > 0 && home_visit(space, put_all, &all) < 0)
        notice("%s", last_error()->message);
    return all.count;
}
