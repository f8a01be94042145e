#include "runtime/client/code/checkout.h"

#include <stdarg.h>
#include <sys/file.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/json.h"
#include "runtime/base/notice.h"
#include "runtime/base/tree.h"
#include "runtime/cli/remote/ssh_server.h"
#include "runtime/client/space/lifecycle.h"
#include "runtime/host/rpc/request.h"

static char *command_for(const struct space *space)
{
    const char *host = json_string_value(json_object_get(space->record, "host"));
    scoped_free char *word = host ? text_shell_word(host) : NULL;
    const char *owner = space->store->owner, *usual = getenv("SPACERUN_OWNER");
    bool implied = text_equal(owner, usual && *usual ? usual : "default");
    return text_format("%s%s%sspacerun%s%s", implied ? "" : "SPACERUN_OWNER=", implied ? "" : owner,
                       implied ? "" : " ", word ? " --host " : "", word ? word : "");
}

static void read_arrival(struct site *site)
{
    scoped_fd file = openat(site->state, "arrival.json", O_RDONLY | O_CLOEXEC);
    scoped_free char *text = file < 0 ? NULL : read_all(file, MEBIBYTES(64), NULL);
    json_decref(site->arrival);
    site->arrival = text ? json_loads(text, 0, NULL) : NULL;
}

void site_locate(struct site *site)
{
    const json_t *project = json_object_get(site->space->record, "project");
    free(site->top);
    free(site->git_dir);
    free(site->refs_dir);
    site->top = path_from_json(json_object_get(project, "path"));
    site->git_dir = site->plain ? text_format("%s/project.git", site->state_path)
                                : path_from_json(json_object_get(project, "repository"));
    site->refs_dir = faccessat(site->state, LARGE, F_OK, 0) == 0
                         ? text_format("%s/" LARGE, site->state_path)
                         : text_copy(site->git_dir);
    site->repo =
        (struct repo){.work_tree = site->top, .git_dir = site->plain ? site->git_dir : NULL};
}

int site_open(struct space *space, const struct args *args, struct site *site)
{
    *site = (struct site){.space = space, .state = -1, .lock = -1, .tether = -1};
    site->command = command_for(space);
    site->warnings = json_array();
    if (caps_read(args, &site->caps) < 0)
        return -1;

    if (far_project(space))
        return far_refuse(space);
    json_t *project = json_object_get(space->record, "project");
    const char *folder = json_string_value(json_object_get(project, "folder"));
    if (!folder) {
        error_set(ERR_SPACE_START_MISSING, "space %s has no project", space->id);
        return fail_hint("Copy one in with: %s code-in %s DIR", site->command, space->id);
    }
    site->inner = text_format("/spaces/%s/%s", space->id, folder);
    site->plain = json_is_true(json_object_get(project, "plain"));
    bool sha256 = text_equal(json_string_value(json_object_get(project, "format")), "sha256");
    site->format = sha256 ? "sha256" : "sha1";

    if ((mkdirat(space->dir, "transfer", 0700) < 0 && errno != EEXIST) ||
        (site->state = open_dir_at(space->dir, "transfer")) < 0 ||
        !(site->state_path = realpath(FD_PATH(site->state), NULL)))
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot open the state of space %s", space->id);
    site_locate(site);
    read_arrival(site);
    return 0;
}

static void unlock_space(struct site *site)
{
    if (site->locked_space)
        space_unlock(site->space);
    site->locked_space = false;
}

/* Under the space's lock, an errand belongs to a caller that was killed, and is about to end. */
static bool keeps_running(const struct space *space)
{
    if (!space_is_running(space))
        return false;
    json_auto_t *status = supervisor_ask(space, json_pack("{ss}", "op", "status"));
    if (status ? !json_is_true(json_object_get(status, "errand"))
               : !error_is(ERR_SPACE_NOT_RUNNING))
        return true;
    json_decref(space_stop(space, 0));
    return false;
}

/* The space's lock is kept while it runs for us, so that a `start` does not meet our stop. */
static int wake(struct site *site)
{
    struct space *space = site->space;
    if (json_object_get(space->record, "host"))
        return 0;
    if (space->lock < 0) {
        if (space_lock(space) < 0)
            return -1;
        site->locked_space = true;
    }
    if (keeps_running(space)) {
        unlock_space(site);
        return 0;
    }
    return space_start(space, &(struct start_options){.tether = &site->tether, .errand = true});
}

void site_rest(struct site *site)
{
    struct error reason = *last_error();
    if (site->tether >= 0)
        json_decref(space_stop(site->space, 0));
    fd_close(&site->tether);
    unlock_space(site);
    *last_error() = reason;
}

/* The space's lock always comes before the transfer's. */
int site_enter(struct site *site)
{
    return wake(site) < 0 ? -1 : site_lock(site);
}

int site_lock(struct site *site)
{
    scoped_fd lock = openat(site->state, "lock", O_RDWR | O_CREAT | O_CLOEXEC, 0600);
    if (lock < 0 || TEMP_FAILURE_RETRY(flock(lock, LOCK_EX)) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot lock the transfer");
    site->lock = fd_take(&lock);
    if (tree_remove(site->state, "scratch") < 0)
        return -1;
    if (mkdirat(site->state, "scratch", 0700) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot make %s/scratch", site->state_path);
    read_arrival(site);
    site_locate(site);
    return 0;
}

void site_leave(struct site *site)
{
    struct error reason = *last_error();
    if (site->lock >= 0)
        tree_remove(site->state, "scratch");
    site_rest(site);
    *last_error() = reason;
    fd_close(&site->lock);
}

void site_close(struct site *site)
{
    if (!site->space)
        return;
    site_leave(site);
    fd_close(&site->state);
    free(site->top);
    free(site->inner);
    free(site->state_path);
    free(site->git_dir);
    free(site->refs_dir);
    free(site->command);
    json_decref(site->arrival);
    json_decref(site->warnings);
    *site = (struct site){0};
}

int site_open_top(const struct site *site)
{
    int top = open_dir_at(AT_FDCWD, site->top);
    if (top >= 0)
        return top;
    error_set_errno(ERR_PROJECT_FOLDER_MISSING, "cannot open the project %s", site->top);
    return fail_hint(
        "If it has moved, run this from inside it. Or copy the files out with: %s cp %s:%s DIR",
        site->command, site->space->id, site->inner);
}

bool site_in_store(const struct site *site, const char *top, const char *path)
{
    const char *store = text_after(site->space->store->path, top);
    const char *rest = store && *store == '/' ? text_after(path, store + 1) : NULL;
    return rest && *rest == '/';
}

char *scratch_path(const struct site *site, const char *name)
{
    return text_format("%s/scratch/%s", site->state_path, name);
}

int scratch_file(const struct site *site, const char *name)
{
    scoped_free char *path = scratch_path(site, name);
    int file = open(path, O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    return file < 0 ? fail_errno(ERR_STORE_WRITE_FAILED, "cannot make %s", path) : file;
}

const char *arrival_id(const struct site *site, const char *name)
{
    const char *id = json_string_value(json_object_get(site->arrival, name));
    return object_id_valid(id) ? id : "";
}

void site_warn(struct site *site, const char *format, ...)
{
    char text[8192];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    json_array_append_new(site->warnings, json_text(text));
}

void site_warn_of(struct site *site, const struct paths *paths, const char *text)
{
    scoped_free char *phrase = paths_phrase(paths);
    if (paths->count > 0)
        site_warn(site, "%s: %s", text, phrase);
}

void site_print_warnings(struct site *site)
{
    for (size_t i = 0; i < json_array_size(site->warnings); i++)
        notice("%s", json_string_value(json_array_get(site->warnings, i)));
    json_array_clear(site->warnings);
}

int fail_at_step(enum error_code code, const char *step)
{
    struct error *error = last_error();
    text_put(error->details, sizeof error->details, "{\"step\":\"%s\",\"cause\":\"%s\"}", step,
             error->code);
    return fail_as(code);
}
