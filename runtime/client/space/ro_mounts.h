/* The host's files that the user gives with --ro. */
#pragma once

#include "runtime/host/store/store.h"

/* Sets the mounts of a spec that has its labels and its network. Each text is HOSTPATH[:PATH]. */
int ro_mounts_set(const struct store *store, const char *const *texts, size_t count,
                  struct space_spec *spec);

/* The HOSTPATH of such a text. */
char *mount_host_part(const char *option);

/* After "command_not_found": if the host has that command, hints at the --ro that would show it. */
void ro_mounts_suggest(const char *command);

/* Where our own PATH finds a command, or NULL. */
char *find_on_host(const char *command);

/* True for the home folder, for what holds it, and for its children, such as ~/.local. */
bool holds_credentials(const char *folder);

/* The prefix in whose bin/ the file lies, if that has a lib/ and is the toolchain's own. Or NULL.
 */
char *toolchain_of(const char *file);

/* The least that lets the program run: its node_modules, its toolchain, its folder, or itself. */
char *package_of(const char *file);

/* Where a link leads, by one step. NULL for any other file. */
char *follow_link(const char *path);
