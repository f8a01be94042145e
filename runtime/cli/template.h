/*
 * --format: the part of Go's templates that is common with Docker. It is text with {{.A.B}} in it,
 * and the functions json, index, join, upper, lower and .Label. `table` in front makes columns of
 * what lies between tabs, and `json` alone stands for {{json .}}.
 */
#pragma once

#include "runtime/cli/options/verb.h"

#define FORMAT_HELP "Print by a template, as Docker does: '{{.ID}}', 'table ...' or json"

extern const struct flag inspect_flags[]; /* -f, --format */

/* Docker's fields for one of our results. It has every key even when the result is NULL. */
typedef json_t *docker_view(const json_t *result);

/* The template, or NULL where the verb's own table will do. */
const char *template_given(const struct args *args);

/* Refuses a bad --format before any work is done, and though there may be no results. */
int template_check(const struct args *args, docker_view *view);

/* A line for each result, or nothing at all. A name that the view lacks is sought in the result. */
int template_print(const char *template, const json_t *results, docker_view *view);
/* For an `inspect`, where Docker's `json` gives an array. */
int template_print_one(const char *template, const json_t *result, docker_view *view);
