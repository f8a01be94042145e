/* "Did you mean": the known word that a mistyped one is most like. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

/* The number of letters to add, drop, change or swap. Case does not count. */
size_t spelling_distance(const char *typed, const char *known);

struct nearest {
    const char *typed;
    char word[404]; /* empty until one was near enough */
    size_t distance;
};

void nearest_offer(struct nearest *nearest, const char *known);

/* Starts the recorded error's hint with the question, if there is a word. `mark` goes before it. */
void nearest_hint(const struct nearest *nearest, const char *mark);
