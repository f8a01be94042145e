/*
 * A grant as the user gives it, and as a space's record keeps it. It is the JSON of policy/grant.h
 * with the secret's source in place of the secret:
 *
 *   {id, upstream, header?, user?, methods?, path?, ca?, preset?,
 *    env?: [NAME, ...] | file?: PATH | command?: TEXT and directory: PATH}
 */
#pragma once

#include <jansson.h>

#include "policy/presets.h"
#include "policy/url.h"

#define MAX_GRANTS 256

/*
 * Reads "PRESET[,key=value...]" or "id=ID,upstream=URL,...". Paths become absolute with the
 * caller's `directory` and `home`, which may be NULL. Records "invalid_grant".
 */
json_t *grant_spec_parse(const char *text, const char *directory, const char *home);

/* Drops the password and query of the upstream, which are unused and may be secrets. */
void grant_spec_tidy_upstream(json_t *spec, const struct url *url);

/* A text field, or NULL. */
const char *grant_spec_text(const json_t *spec, const char *key);

/* True when the source can give another value later. */
bool grant_spec_rotates(const json_t *spec);

/* The index in an array of specs, or -1. */
int grant_spec_find(const json_t *specs, const char *id);

/* The preset that it was made from, or NULL. */
const struct grant_preset *grant_spec_preset(const json_t *spec);

/* Where a program in the space reaches it. */
char *grant_spec_window_url(const json_t *spec);

/* Adds a preset's variables to {NAME: value}, but for those that are there. */
void grant_spec_add_environment(const json_t *spec, json_t *env);

/* Comes after that call for every grant: makes git's remotes recognisable to `gh`. */
void grant_spec_add_for_gh(const json_t *spec, json_t *env);
