/* What the agent verbs read from the project before it has a space. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

struct day_project {
    char *top;
    char *branch; /* NULL for a detached HEAD or a plain folder */
    bool plain;
};

int day_project_open(const char *directory, struct day_project *project);
void day_project_free(struct day_project *project);

/* The presets that its lock files call for, as the keys of an object: {"npm": true}. */
json_t *day_project_registries(const struct day_project *project);
