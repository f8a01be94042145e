/* Tells the supervisor when the space is at a limit. That is advice, and no wall rests on it. */
#pragma once

#include <stdbool.h>

/* A command starts, and may be over soon. */
void gauges_hurry(void);

/* Reads them if that is due, and gives the milliseconds until it is due again. */
int gauges_tend(void);

/* Reads them now. `asked`: the supervisor waits for an answer, whatever they show. */
void gauges_read(bool asked);
