/* The journal's file as the CLI shows it. The space need not be running. */
#pragma once

#include "runtime/host/journal/file.h"
#include "runtime/host/store/store.h"

#define SUMMARY_LINES 20

/* A space that has no file yet has an empty journal. */
int journal_load(int space_dir, struct journal_contents *contents);
/* The same, once a running supervisor has written all that it was told. */
int journal_load_current(const struct space *space, struct journal_contents *contents);

/*
 * The recent records after that sequence number, oldest first, and with them the last record of
 * every reached destination.
 */
json_t *journal_records(const struct journal_contents *contents, uint64_t after);

/* [{listener, host, port, decision, count, first, last, remedy?}]: the reached ones, then the rest.
 */
json_t *journal_destinations(const struct journal_contents *contents, const char *id);

/* "host:port" of a record or a destination; without a port of 0, and "-" for no host. */
json_t *destination_text(const json_t *record);

/*
 * The summary of refused destinations, as warnings; nothing when there are none. Each comes with
 * the `spacerun allow` that would let it through, or, when `id` is NULL, the option for a new run.
 */
void network_print_refusals(int space_dir, const char *id);
/* The same for those since `before` was loaded. Keeps the recorded error. */
void network_print_refusals_since(const struct space *space, const struct journal_contents *before);
