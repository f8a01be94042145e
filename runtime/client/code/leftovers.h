/* What a space has left in the user's project, and what a killed transfer has left in the space. */
#pragma once

#include "runtime/client/code/checkout.h"

/* Takes back a way in that did not reach its end. */
int leftovers_of_arrival(struct checkout *checkout);
