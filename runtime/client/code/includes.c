#include "runtime/client/code/includes.h"

#include <strings.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/client/code/inside.h"
#include "runtime/client/code/keys.h"
#include "runtime/client/code/objects.h"

#define NAMES_LENGTH 32768 /* their rules travel in one argument */
#define UNCONVERTED "* -text -filter -ident !working-tree-encoding\n" /* as in code.sh */

static const json_t *withheld(const struct checkout *checkout)
{
    return json_object_get(checkout->arrival, "withheld");
}

bool includes_any(const struct checkout *checkout)
{
    return json_array_size(withheld(checkout)) > 0;
}

bool includes_cover(const struct checkout *checkout, const char *path)
{
    bool any_case = arrival_is(checkout, "ignoresCase");
    for (size_t i = 0; i < json_array_size(withheld(checkout)); i++) {
        scoped_free char *name = path_from_json(json_array_get(withheld(checkout), i));
        bool is_longer = strlen(path) > strlen(name);
        size_t shared = strlen(is_longer ? name : path);
        if ((any_case ? strncasecmp : strncmp)(path, name, shared) == 0 &&
            strchr("/", (is_longer ? path : name)[shared]))
            return true;
    }
    return false;
}

char *includes_rules(const struct checkout *checkout)
{
    char *rules = text_copy("");
    for (size_t i = 0; i < json_array_size(withheld(checkout)); i++) {
        scoped_free char *name = path_from_json(json_array_get(withheld(checkout), i));
        size_t length = strlen(rules);
        rules = reallocate(rules, length + 2 * strlen(name) + 3, 1);
        char *end = stpcpy(rules + length, "/");
        for (const char *at = name; *at; at++) {
            if (strchr("*?[\\ ", *at))
                *end++ = '\\';
            *end++ = (char)(strchr("\r\n", *at) ? '?' : *at); /* a rule cannot hold these */
        }
        memcpy(end, "\n", 2);
    }
    return rules;
}

struct finding {
    struct paths files, withheld;
    struct paths absent, nested, links;
};

static void finding_free(struct finding *found)
{
    paths_free(&found->files);
    paths_free(&found->withheld);
    paths_free(&found->absent);
    paths_free(&found->nested);
    paths_free(&found->links);
}

/* Git follows no link on the way. Of a folder that also holds work, only these files are withheld.
 */
static int find(const struct checkout *checkout, int top, const char *path, struct finding *found)
{
    scoped_process git = {0};
    struct program list = {
        .argv = ARGS("--literal-pathspecs", "ls-files", "-z", "--others", "--ignored",
                     "--exclude-standard", "--", path),
        .timeout_ms = checkout->caps.timeout_ms,
        .output_limit = MEBIBYTES(1024),
    };
    if (git_run(&checkout->repo, list, &git) < 0)
        return -1;
    scoped_free char *sent = text_format("%s:%s", arrival_id(checkout, "start"), path);
    bool mixed = text_equal(path, ".") ||
                 git_resolve(&(struct repo){.git_dir = checkout->refs_dir}, sent, (object_id){0});
    size_t before = found->files.count;
    for_each_path (file, &LISTING(&git)) {
        struct stat status;
        if (checkout_in_store(checkout, checkout->top, file) ||
            fstatat(top, file, &status, AT_SYMLINK_NOFOLLOW) < 0)
            continue;
        paths_add(S_ISDIR(status.st_mode) ? &found->nested : &found->files, file);
        if (mixed && !S_ISDIR(status.st_mode))
            paths_add(&found->withheld, file);
        if (S_ISLNK(status.st_mode) && text_equal(file, path))
            paths_add(&found->links, file);
    }
    if (found->files.count == before)
        paths_add(&found->absent, path);
    else if (!mixed)
        paths_add(&found->withheld, path);
    return 0;
}

static int send_files(const struct checkout *checkout, const struct paths *files)
{
    scoped_free char *folder = scratch_path(checkout, "included.git");
    const struct repo repo = {.work_tree = checkout->top, .git_dir = folder};
    struct program store = {
        .argv = ARGS(FLAT_MEMORY, "-c", "pack.compression=0", "-c", "core.looseCompression=0",
                     "update-index", "--add", "-z", "--stdin"),
        .input = files->text,
        .input_length = files->length,
        .timeout_ms = checkout->caps.timeout_ms,
        .progress = "reading the files of --include",
    };
    if (git_init_bare(folder, checkout->format) < 0)
        return -1;
    mkdirat(checkout->state, "scratch/included.git/info", 0700);
    object_id tree;
    if (replace_file_at(checkout->state, "scratch/included.git/info/attributes", UNCONVERTED,
                        strlen(UNCONVERTED), false) < 0 ||
        git_do(&repo, store) < 0 || git_id(&repo, ARGS("write-tree"), tree) < 0)
        return -1;
    scoped_free char *objects = objects_list(checkout, &repo, false, ARGS(tree, "--"));
    scoped_free char *rules = includes_rules(checkout);
    scoped_process inside = {0};
    struct program unpack = {.argv = ARGS("include", tree, rules),
                             .progress = "copying the files of --include into the space"};
    return objects ? inside_send(checkout, unpack, &repo, objects, &inside) : -1;
}

int includes_send(struct checkout *checkout)
{
    scoped(finding_free) struct finding found = {0};
    scoped_fd top = open_dir_at(AT_FDCWD, checkout->top);
    for (char **path = checkout->space->spec.project.includes; path && *path; path++)
        if (find(checkout, top, *path, &found) < 0)
            return -1;
    checkout_warn_of(checkout, &found.absent, "--include found no ignored file at");
    checkout_warn_of(checkout, &found.nested, "--include leaves nested repositories behind");
    checkout_warn_of(checkout, &found.links, "--include sent a link, and not what it leads to");
    if (found.files.count == 0)
        return 0;
    if (found.withheld.length > NAMES_LENGTH) {
        error_set(ERR_INVALID_PATH, "--include finds too many ignored files among tracked ones");
        return fail_hint("Name the ignored folders themselves.");
    }
    json_t *names = json_array();
    for_each_path (path, &found.withheld)
        json_array_append_new(names, path_to_json(path));
    json_object_update_new(checkout->arrival,
                           json_pack("{so sb}", "withheld", names, "ignoresCase",
                                     git_setting(&checkout->repo, "core.ignorecase", false)));
    if (keys_check_files(checkout, &found.files) < 0)
        return -1;
    return send_files(checkout, &found.files) < 0
               ? fail_at_step(ERR_CODE_TRANSFER_FAILED, "include")
               : 0;
}
