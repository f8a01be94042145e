/* What the verbs for images and tools volumes have in common. */
#pragma once

#include "runtime/cli/options/verb.h"
#include "runtime/host/store/content.h"

/* Table cells. */
json_t *size_cell(json_int_t bytes);
json_t *count_cell(const json_t *array);

/* Prints a list as JSON, or as a table with a heading and `add_rows` for each entry. */
int print_listing(const struct args *args, json_t *(*list)(const struct store *store),
                  const char *const *heading, void (*add_rows)(json_t *rows, const json_t *entry));

/* Calls `remove` for each operand, also after one has failed, and prints what went. */
int remove_each(const struct args *args,
                int (*remove)(const struct store *store, const char *name, struct pruned *pruned));
