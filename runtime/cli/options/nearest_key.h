#pragma once

#include <jansson.h>

/* The option of a space that is most like this key of a policy, in meaning or else in spelling. */
const char *nearest_key(const char *key, json_t *value);
