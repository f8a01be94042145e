/* What a space takes from the session of whoever calls: its PATH and the named variables. */
#pragma once

#include "runtime/host/store/store.h"

/* For a spec that has its mounts and its image: the folders of our PATH that it shows. */
void login_take_path(struct space_spec *spec);

/* {NAME: value} for one command. On a terminal it always has TERM. */
json_t *login_variables(const struct space *space, bool on_terminal);

/* The space's system files: its image, or the host's root. */
int login_open_root(const struct space *space);
