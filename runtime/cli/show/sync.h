#pragma once

#include "runtime/client/code/sync.h"

/* Gives -1, with an error recorded, if conflicts are left. */
int show_sync(struct sync *sync, bool as_json);
/* Gives -1. */
int show_failed_sync(struct sync *sync, bool as_json);
