/*
 * GitHub's `gh` takes no base URL. It can send plain HTTP to a Unix socket, with the URL's own host
 * and path, and init passes that on to the window.
 */
#pragma once

#include <jansson.h>

#include "policy/url.h"

#define GH_PRESET "github-api"
#define GH_FOLDER ".spacerun/gh" /* beneath the space's home */

/* Sets `gh` up for a grant with that upstream, unless the user has handed over a key or a set-up.
 */
void gh_add_environment(const struct url *upstream, json_t *env);
bool gh_is_set_up(const json_t *env);

/* What follows the upstream in such a request's target, or NULL if it is meant for another. */
const char *gh_request_rest(const struct url *upstream, const char *host, const char *target);
