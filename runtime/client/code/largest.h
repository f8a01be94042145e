/* The few largest files of a list, to name in a message. */
#pragma once

#include <stdint.h>

#define LARGEST_NAMED 3

/* Largest first. The paths are the caller's. */
struct largest {
    struct sized_path {
        const char *path;
        uint64_t size;
    } files[LARGEST_NAMED];
};

void largest_consider(struct largest *largest, const char *path, uint64_t size);

/* "a.bin (1.5 GiB), b.bin (20 MiB)", or "". */
char *largest_phrase(const struct largest *largest);

/* Adds that to the recorded error. Gives -1. */
int fail_naming_largest(const struct largest *largest);
