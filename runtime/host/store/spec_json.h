#pragma once

#include <jansson.h>

/* Fails with a message that names the first field of a record that is missing or mistyped. */
int record_check_fields(const json_t *record);
