/* Git objects on their way between the user's repository and those in the space's state. */
#pragma once

#include "runtime/client/code/checkout.h"

/* Makes or mends a bare repository that borrows the objects of the git folder `lender`. */
int objects_borrow(const struct checkout *checkout, const char *path, const char *lender);

/*
 * One id a line for all that these revisions reach; `revisions` may hold options of rev-list too.
 * What a partial clone lacks is left out, and never downloaded.
 */
char *objects_list(const struct checkout *checkout, const struct repo *repo, bool partial,
                   const char *const *revisions);

/* Whether the repository may lack objects by design. */
bool objects_are_partial(const struct repo *repo);

/* What `git ls-tree -r -z` gives, less the files whose content a partial clone lacks. */
int objects_list_files(const struct checkout *checkout, const struct repo *repo, bool partial,
                       const char *tree, struct paths *entries);
/* Takes one of those entries apart. */
const char *objects_entry_path(const char *entry, object_id id);

/*
 * Copies what `tip` reaches, and the `known` commits do not, into the user's repository or into
 * checkout->refs_dir. An entry of `known` may be empty.
 */
int objects_copy(const struct checkout *checkout, const struct repo *from, const char *tip,
                 const char *const *known, const char *to);

int objects_copy_revisions(const struct checkout *checkout, const struct repo *from,
                           const char *revisions, const char *to);
/* Adds a line to revisions->text, unless `id` is empty. `sign` is "" or "^". */
void revisions_add(struct paths *revisions, const char *sign, const char *id);

/*
 * A commit in checkout->refs_dir with the files of `from`, changed by `entries` from side_entry().
 * It is `from` itself if there are none, and one of the `known` commits if that has those files.
 */
int objects_commit_with(const struct checkout *checkout, const char *from,
                        const struct paths *entries, const char *const *known, object_id commit);

/* A scratch file with the blob, to be read from its start. The next call reuses the file. */
int objects_open_blob(const struct checkout *checkout, const struct repo *repo, const char *blob);

bool objects_same_files(const struct checkout *checkout, const char *commit, const char *other);

/* As git_id(), for a command that makes an object in a repository that is kept. */
int objects_write(const struct checkout *checkout, const struct repo *repo, const char *const *args,
                  object_id id);
