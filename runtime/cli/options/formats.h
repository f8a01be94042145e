/* The three formats. Each adds plain flags to `args`, from a file's decoded text. */
#pragma once

#include "runtime/cli/options/verb.h"

typedef int (*format_parser)(const char *path, char *text, struct args *args);

int allow_file_parse(const char *path, char *text, struct args *args);
int env_file_parse(const char *path, char *text, struct args *args);
int policy_file_parse(const char *path, char *text, struct args *args);

/* Checks one destination, and adds it to `flag`: "allow", "allow-private" or "deny". */
int destination_add(struct args *args, const char *flag, const char *entry);
