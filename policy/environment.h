/* G5: a space's environment is a closed set, plus what the user hands over. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "policy/space_spec.h"

/* {NAME: value}: the fixed set over the image's variables, then what was handed over or granted. */
json_t *space_environment(const struct space_spec *space);

/* For a command in the gatekeeper's network. */
json_t *gatekeeper_environment(void);
