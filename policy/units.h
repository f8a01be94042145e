/* Numbers as users type them. Each records an "invalid_option" error that shows the form. */
#pragma once

#include <stdint.h>

int parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count);
int parse_port(const char *text, uint64_t *port);  /* 80, or as Docker has it 80/tcp */
int parse_size(const char *text, uint64_t *bytes); /* 512m, 1.5g, 4GiB; powers of 1024 */
int parse_duration(const char *text,
                   int64_t *duration_ms); /* 250ms, 30s, 5m, 2h, 1d; bare: seconds */

#define SIZE_TEXT 16
const char *format_size(uint64_t bytes, char out[SIZE_TEXT]); /* "1.5 MiB" */
