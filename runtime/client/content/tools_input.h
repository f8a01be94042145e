#pragma once

#include <stdio.h>
#include <sys/types.h>

/*
 * Writes the files of a fill input beneath `root`, owned by `owner` unless that is -1. The input is
 * a line of JSON, {key, files: [{name, bytes}]}, and then the contents back to back. An empty one
 * has no files. Records "invalid_tools_input".
 */
int tools_input_unpack(FILE *input, const char *key, int root, uid_t owner);
