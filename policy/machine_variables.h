/* The variables through which programs learn what to trust, and how many CPUs to use. */
#pragma once

#include "policy/space_spec.h"

void machine_variables_add(const struct space_spec *space, json_t *env);
