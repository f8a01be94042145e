/* How much of the history goes in with the files. */
#pragma once

#include "runtime/client/code/checkout.h"

struct first_pack {
    char *objects; /* one id a line */
    char *edges;   /* for the space's `shallow` file */
    bool rest_follows;
    bool as_revisions; /* `objects` has revisions instead */
};

int history_plan(struct checkout *checkout, const struct repo *from, struct first_pack *pack);
void first_pack_free(struct first_pack *pack);

/* Whether the whole repository is so small that all of its history goes in with the files. */
bool history_is_small(const struct checkout *checkout);

/* The base, unless it has no parent; else "". */
const char *shallow_edge(const struct checkout *checkout);
/* Where a shallow clone cuts off what this commit reaches, one id a line. */
char *history_edges(const struct checkout *checkout, const char *tip);
/* The objects of what went in, cut off behind the base. */
char *history_last_objects(const struct checkout *checkout, const struct repo *from);
