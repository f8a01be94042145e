/* The machine that runs the space, when the caller and the project are on another. */
#pragma once

#include <jansson.h>

/* The whole of `spacerun --serve-ssh`. Gives the exit status. */
int ssh_server_main(void);

/* In its child: carries out the request, and gives the exit status. */
int ssh_server_run(const json_t *request, int questions);
