#pragma once

/* Shows the file, from its start, on stdout: through the user's pager if that is a terminal. */
int pager_show(int file, const char *git_pager);
