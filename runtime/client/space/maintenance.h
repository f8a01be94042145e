/* Makes a stopped space run for one call, with no main process, network or grant (G15). */
#pragma once

#include "runtime/host/store/store.h"

struct maintenance {
    struct space *space;
    int lifeline; /* -1 unless the space runs for this call alone */
    bool locked;
};

/* A space that runs already is left as it is. Call maintenance_end() after a failure too. */
int maintenance_begin(struct maintenance *maintenance);

/* Stops the space if it was started here. Leaves the recorded error alone. */
void maintenance_end(struct maintenance *maintenance);
