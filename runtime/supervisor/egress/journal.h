/* The supervisor's journal: the last 500 records in memory, the file, and the --journal copy. */
#pragma once

#include "runtime/host/journal/file.h"

/* Touches no file. Takes over `copy`, which may be -1. */
struct journal *journal_new(int space_dir, int copy);
void journal_free(struct journal *journal);

/* Opens the file and sets room aside, so that a disk which fills later still takes records. */
int journal_prepare(struct journal *journal);

struct event_record {
    enum listener listener;
    const char *host; /* any bytes, or NULL */
    uint16_t port;
    const char *decision;
    enum remedy remedy;
    uint32_t count; /* 0 means 1 */
};

/* Fails, and writes nothing, for the first `allow` of a destination that the file cannot take. */
int journal_write(struct journal *journal, const struct event_record *record);

/* {records, dropped, since} for this run, from memory. */
json_t *journal_recent(const struct journal *journal);
