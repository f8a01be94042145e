#include "runtime/client/code/rewrite.h"

#include <sys/stat.h>

#include "runtime/client/code/includes.h"
#include "runtime/client/code/others.h"

struct rewriting {
    const struct checkout *checkout;
    struct repo repo;
    const json_t *blobs;
    json_t *commits; /* from each old id to the new one */
};

void rewrite_note(json_t *blobs, const struct change *change, const char *blob)
{
    scoped_free char *key = text_format("%s %s", change->new.id, change->path);
    json_object_set_new_nocheck(blobs, key, json_string(blob));
}

const char *rewrite_noted(const json_t *blobs, const struct change *change)
{
    scoped_free char *key = text_format("%s %s", change->new.id, change->path);
    return json_string_value(json_object_get(blobs, key));
}

/* Compared with the start, since a file that the commit has from a parent is replaced too. */
static int rewrite_tree(const struct rewriting *rewriting, const char *start, object_id tree)
{
    const struct repo *repo = &rewriting->repo;
    scoped(changes_free) struct changes files = {0};
    scoped_paths entries = {0};
    if (changes_list(rewriting->checkout, repo, start, tree, &files) < 0)
        return -1;
    for_each_change (file, &files) {
        const char *blob = S_ISREG(file->new.mode) ? rewrite_noted(rewriting->blobs, file) : NULL;
        if (includes_cover(rewriting->checkout, file->path))
            side_entry(&entries, file->path, &file->old);
        else if (blob && !text_equal(blob, file->new.id))
            side_entry(&entries, file->path, &(struct side){.mode = file->new.mode, .id = blob});
    }
    if (entries.count == 0)
        return 0;
    if (git_do(repo, (struct program){.argv = ARGS("read-tree", tree)}) < 0 ||
        git_feed(repo, ARGS("update-index", "-z", "--index-info"), &entries) < 0)
        return -1;
    return git_id(repo, ARGS("write-tree", "--missing-ok"), tree);
}

/* Takes out the headers that vouch for the old ids. Gives the new length. */
static size_t drop_signatures(char *text, size_t length)
{
    bool drops = false;
    for (char *line = text; *line && *line != '\n';) {
        char *next = strchrnul(line, '\n');
        next += *next != '\0';
        if (*line != ' ')
            drops = text_after(line, "gpgsig") || text_after(line, "mergetag ");
        if (!drops) {
            line = next;
            continue;
        }
        memmove(line, next, length + 1 - (size_t)(next - text));
        length -= (size_t)(next - line);
    }
    return length;
}

/* The quarantine has checked the commit's form: a tree, then the parents, a line each. */
static int rewrite_commit(const struct rewriting *rewriting, const char *commit, object_id made)
{
    scoped_process git = {0};
    if (git_run(&rewriting->repo, (struct program){.argv = ARGS("cat-file", "commit", commit)},
                &git) < 0)
        return -1;
    size_t digits = strlen(commit);
    bool differs = false;
    for (char *line = git.out.text; text_after(line, "tree ") || text_after(line, "parent ");) {
        char *place = strchr(line, ' ') + 1;
        object_id id;
        text_put(id, sizeof id, "%.*s", (int)digits, place);
        const char *parent = json_string_value(json_object_get(rewriting->commits, id));
        if (parent)
            object_id_copy(id, parent);
        else if (line == git.out.text &&
                 rewrite_tree(rewriting, arrival_id(rewriting->checkout, "start"), id) < 0)
            return -1;
        differs |= memcmp(place, id, digits) != 0;
        memcpy(place, id, digits);
        line = place + digits + 1;
    }
    object_id_copy(made, commit);
    struct program store = {.argv = ARGS("hash-object", "-w", "-t", "commit", "--stdin"),
                            .input = git.out.text,
                            .input_length = drop_signatures(git.out.text, git.out.length)};
    return differs ? git_id_of(&rewriting->repo, store, made) : 0;
}

char *rewrite_list(const struct work *work, const char *result)
{
    scoped_free char *not_start = text_format("^%s", work->refs.id[REF_START]);
    scoped_free char *not_others = others_left_out(&work->refs);
    scoped_process git = {0};
    struct program list = {
        .argv = ARGS("rev-list", "--reverse", "--topo-order", result, not_start, not_others, "--")};
    return git_run(&work->objects, list, &git) < 0 ? NULL : pointer_take(&git.out.text);
}

int rewrite_commits(const struct checkout *checkout, const struct work *work, char *commits,
                    const json_t *blobs, object_id tip)
{
    scoped_free char *index = scratch_path(checkout, "rewrite-index");
    json_auto_t *made = json_object();
    struct rewriting rewriting = {checkout, work->objects, blobs, made};
    rewriting.repo.index = index;
    for (const char *commit; (commit = strsep(&commits, "\n")) && *commit;) {
        if (rewrite_commit(&rewriting, commit, tip) < 0)
            return -1;
        json_object_set_new(made, commit, json_string(tip));
    }
    return 0;
}
