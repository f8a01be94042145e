#include "runtime/client/day/project.h"

#include "policy/agent_verbs.h"
#include "runtime/base/io.h"
#include "runtime/client/code/code.h"
#include "runtime/client/code/git.h"

int day_project_open(const char *directory, struct day_project *project)
{
    if (!(project->top = project_top(directory)))
        return -1;
    scoped_free char *repository = git_common_dir(directory);
    project->plain = !repository;
    scoped_free char *head =
        repository ? git_current_branch(&(struct repo){.work_tree = directory}) : NULL;
    const char *branch = head ? text_after(head, "refs/heads/") : NULL;
    project->branch = branch ? text_copy(branch) : NULL;
    return 0;
}

void day_project_free(struct day_project *project)
{
    free(project->top);
    free(project->branch);
}

static void add_presets(json_t *found, const char *file)
{
    scoped_free char *presets = text_copy(lock_file_presets(basename(file)) ?: "");
    for (char *rest = presets, *preset; *presets && (preset = strsep(&rest, " "));)
        json_object_set_new(found, preset, json_true());
}

/* The top folder has those that are ignored or new; the index has those of every part. */
json_t *day_project_registries(const struct day_project *project)
{
    json_t *found = json_object();
    scoped(dir_close) DIR *top = opendir(project->top);
    for (const struct dirent *entry; top && (entry = readdir(top));)
        add_presets(found, entry->d_name);
    scoped_process git = {0};
    struct program list = {.argv = ARGS("ls-files", "-z"), .output_limit = MEBIBYTES(1024)};
    if (!project->plain && git_run(&(struct repo){.work_tree = project->top}, list, &git) == 0)
        for_each_path (path, &LISTING(&git))
            add_presets(found, path);
    return found;
}
