/* Which of the user's other branches, tags and remotes go in. See --refs. */
#pragma once

#include "runtime/client/code/checkout.h"

/*
 * `orders` has the lines for the step `refs` of code.sh:
 *
 *   branch REF ID [REMOTE MERGE]    ID is "-" for the branch that the space works on
 *   update REF ID                   a tag, or a remote's branch
 *   head REF TARGET                 a remote's default branch
 *   remote NAME [URL [PUSH-URL]]
 */
struct choice {
    struct paths orders;
    struct paths tips;        /* the branches' commits but `base`, each once */
    struct paths tag_objects; /* of the annotated tags */
    struct paths remotes;     /* names */
};

/* `base` is the last commit of the branch that the space works on, or "". */
int choice_make(struct checkout *checkout, const char *base, struct choice *choice);
void choice_free(struct choice *choice);
