/* The table of `list`. */
#pragma once

#include <jansson.h>

/* The entries are from space_summary(). */
void show_list(const json_t *entries);

json_t *work_cell(const json_t *entry); /* "3 files", "waiting", "none", "unknown", or "" */
json_t *age_cell(const char *iso_time); /* "5m ago" */
