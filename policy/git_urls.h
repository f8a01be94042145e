/* How git in a space finds the window of a forge's grant, and the way past one that has a path. */
#pragma once

#include "policy/grant.h"

/* Adds git's settings to {NAME: value}, after those that are there. `path` may be NULL. */
void git_urls_add(json_t *env, const struct url *upstream, const char *path, const char *window);

/*
 * For a request outside a grant's path: where git should ask instead, or NULL. That is the granted
 * repository if this is its other spelling. A fetch of another goes to the forge itself, which
 * means the corridor, the network policy and no key.
 */
char *git_urls_detour(const struct grant *grant, const char *rest);

/*
 * `gh` knows a repository by what `git remote -v` prints, and a window URL names none. So this
 * gives pushes the forge's own name, over plain HTTP with the window as their proxy.
 */
void git_urls_add_for_gh(json_t *env, const struct url *upstream, const char *path);
