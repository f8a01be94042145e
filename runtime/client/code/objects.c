#include "runtime/client/code/objects.h"

#include "runtime/base/io.h"

#define FEW_OBJECTS 100 /* below this, git too keeps objects loose */

int objects_borrow(const struct checkout *checkout, const char *path, const char *lender)
{
    if (access(path, F_OK) < 0 && git_init_bare(path, checkout->format) < 0)
        return -1;
    scoped_fd borrower = open_dir_at(AT_FDCWD, path);
    scoped_free char *objects = text_format("%s/objects", lender);
    scoped_free char *line = path_quoted_line(objects); /* a quoted path may hold a newline */
    if (replace_file_at(borrower, "objects/info/alternates", line, strlen(line), false) < 0)
        return -1;
    scoped_free char *shallow = text_format("%s/shallow", lender);
    scoped_free char *edges = read_file_at(AT_FDCWD, shallow, MEBIBYTES(64), NULL);
    return edges ? replace_file_at(borrower, "shallow", edges, strlen(edges), false) : 0;
}

static char *walk(const struct checkout *checkout, const struct repo *repo, const char *if_missing,
                  const char *const *revisions)
{
    const char *argv[16] = {"rev-list", "--objects", "--no-object-names", if_missing};
    for (size_t used = 4; *revisions && used + 1 < COUNT(argv); revisions++)
        if (**revisions)
            argv[used++] = *revisions;
    scoped_process git = {0};
    struct program list = {
        .argv = argv, .timeout_ms = checkout->caps.timeout_ms, .output_limit = MEBIBYTES(2048)};
    return git_run(repo, list, &git) < 0 ? NULL : pointer_take(&git.out.text);
}

char *objects_list(const struct checkout *checkout, const struct repo *repo, bool partial,
                   const char *const *revisions)
{
    return walk(checkout, repo, partial ? "--missing=allow-any" : "--missing=error", revisions);
}

bool objects_are_partial(const struct repo *repo)
{
    scoped_free char *promisor =
        git_text(repo, ARGS("config", "--get-regexp",
                            "^(remote\\..*\\.promisor|extensions\\.partialclone)$"));
    return promisor != NULL;
}

int objects_list_files(const struct checkout *checkout, const struct repo *repo, bool partial,
                       const char *tree, struct paths *entries)
{
    scoped_free char *objects =
        partial ? walk(checkout, repo, "--missing=print", ARGS("--no-walk", tree, "--"))
                : text_copy("");
    scoped_process git = {0};
    struct program list = {.argv = ARGS("ls-tree", "-r", "-z", tree),
                           .output_limit = MEBIBYTES(1024)};
    if (!objects || git_run(repo, list, &git) < 0)
        return -1;
    json_auto_t *missing = json_object();
    for (char *rest = objects, *line; (line = strsep(&rest, "\n"));)
        if (*line == '?')
            json_object_set_new(missing, line + 1, json_true());
    for_each_path (entry, &LISTING(&git)) {
        object_id id;
        objects_entry_path(entry, id);
        if (!json_object_get(missing, id))
            paths_add(entries, entry);
    }
    return 0;
}

const char *objects_entry_path(const char *entry, object_id id)
{
    const char *tab = strchrnul(entry, '\t'), *blank = memrchr(entry, ' ', (size_t)(tab - entry));
    const char *from = blank ? blank + 1 : entry;
    text_put(id, sizeof(object_id), "%.*s", (int)(tab - from), from);
    return tab + (*tab != '\0');
}

static char *revisions_of(const char *tip, const char *const *known)
{
    char *revisions = text_format("%s\n", tip);
    for (; *known; known++) {
        scoped_free char *before = revisions;
        revisions =
            **known ? text_format("%1$s^%2$s\n^%2$s^{tree}\n", before, *known) : text_copy(before);
    }
    return revisions;
}

static int add_to_users(const struct checkout *checkout, int pack)
{
    uint32_t count = 0;
    if (pread(pack, &count, sizeof count, 8) < 0 || lseek(pack, 0, SEEK_SET) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot read the checked pack");
    struct program unpack = {
        .argv = be32toh(count) < FEW_OBJECTS ? ARGS(FLAT_MEMORY, "unpack-objects", "-q")
                                             : ARGS(FLAT_MEMORY, "index-pack", "--stdin"),
        .input_fd = pack,
        .timeout_ms = checkout->caps.timeout_ms,
    };
    return count == 0 ? 0
                      : git_do(&(struct repo){.git_dir = checkout->git_dir},
                               checkout_unbroken(checkout, unpack));
}

int objects_copy(const struct checkout *checkout, const struct repo *from, const char *tip,
                 const char *const *known, const char *to)
{
    scoped_free char *revisions = revisions_of(tip, known);
    return objects_copy_revisions(checkout, from, revisions, to);
}

void revisions_add(struct paths *revisions, const char *sign, const char *id)
{
    scoped_free char *line = text_format("%s%s\n", sign, id);
    if (!*id)
        return;
    paths_add(revisions, line);
    revisions->length--; /* the next line takes the place of its NUL */
}

int objects_copy_revisions(const struct checkout *checkout, const struct repo *from,
                           const char *revisions, const char *to)
{
    /*
     * --local leaves out what the user's repository has. Our own takes those objects too, because
     * no ref of ours would keep them from the user's `git gc`.
     */
    bool to_users = text_equal(to, checkout->git_dir);
    scoped_free char *packs = text_format("%s/objects/pack/pack", to);
    scoped_fd file = scratch_file(checkout, "checked.pack");
    struct program pack = {
        .argv = ARGS(FLAT_MEMORY, "pack-objects", "--revs", "--quiet", "--window=0",
                     to_users ? "--local" : "--non-empty", to_users ? "--stdout" : packs),
        .input = revisions,
        .input_length = strlen(revisions),
        .output_fd = file,
        .timeout_ms = checkout->caps.timeout_ms,
    };
    if (file < 0 || git_do(from, to_users ? pack : checkout_unbroken(checkout, pack)) < 0)
        return -1;
    return to_users ? add_to_users(checkout, file) : 0;
}

int objects_write(const struct checkout *checkout, const struct repo *repo, const char *const *args,
                  object_id id)
{
    return git_id_of(repo, checkout_unbroken(checkout, (struct program){.argv = args}), id);
}

int objects_open_blob(const struct checkout *checkout, const struct repo *repo, const char *blob)
{
    scoped_fd file = scratch_file(checkout, "blob");
    struct program copy = {.argv = ARGS("cat-file", "blob", blob), .output_fd = file};
    if (file < 0 || git_do(repo, copy) < 0)
        return -1;
    lseek(file, 0, SEEK_SET);
    return fd_take(&file);
}

static bool tree_of(const struct checkout *checkout, const char *commit, object_id tree)
{
    scoped_free char *name = text_format("%s^{tree}", commit);
    return git_resolve(&(struct repo){.git_dir = checkout->refs_dir}, name, tree);
}

bool objects_same_files(const struct checkout *checkout, const char *commit, const char *other)
{
    object_id one, two;
    return text_equal(commit, other) || (tree_of(checkout, commit, one) &&
                                         tree_of(checkout, other, two) && text_equal(one, two));
}

int objects_commit_with(const struct checkout *checkout, const char *from,
                        const struct paths *entries, const char *const *known, object_id commit)
{
    scoped_free char *index = scratch_path(checkout, "commit-index");
    struct repo repo = {.git_dir = checkout->refs_dir, .index = index};
    object_id tree = "";
    if (entries->count == 0) {
        memmove(commit, from, strlen(from) + 1);
        return 0;
    }
    if (git_do(&repo, (struct program){.argv = ARGS("read-tree", from)}) < 0 ||
        git_feed(&repo, ARGS("update-index", "-z", "--index-info"), entries) < 0 ||
        objects_write(checkout, &repo, ARGS("write-tree", "--missing-ok"), tree) < 0)
        return -1;
    for (; *known; known++) {
        if (**known && objects_same_files(checkout, tree, *known)) {
            object_id_copy(commit, *known);
            return 0;
        }
    }
    return objects_write(checkout, &repo,
                         ARGS("commit-tree", "--no-gpg-sign", "-m", "Part of the work", tree),
                         commit);
}
