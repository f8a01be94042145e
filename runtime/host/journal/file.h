/*
 * The file "journal" in a space's folder: slots of one size, so that each record is a write in
 * place and the file has a cap. After the header come three regions, each filled from its start:
 *
 *   recent     the latest records, as a ring
 *   troubles   a count for each destination and refusal or failure; when full, the oldest go
 *   reached    a count for each destination that was allowed. Nothing here is ever overwritten.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "runtime/base/clock.h"

#define JOURNAL_FILE "journal"
#define JOURNAL_MAGIC "spacerun journal 1\n"

enum listener {
    LISTENER_CORRIDOR,
    LISTENER_WINDOW,
    LISTENER_CONTROL,
    LISTENER_SERVICE,
    LISTENER_COUNT,
};

/* The option that would have let a refused request through. */
enum remedy {
    REMEDY_NONE,
    REMEDY_ALLOW,
    REMEDY_ALLOW_PRIVATE,
    REMEDY_ALLOW_BESIDE_GRANT, /* it would work, but the host is a grant's upstream */
    REMEDY_ALLOW_ADDRESS,
    REMEDY_FAKE_IP_DNS,
};

struct journal_entry {
    uint64_t sequence; /* of its latest record, counted from 1; 0 in a free slot */
    uint64_t count;    /* how many records it stands for */
    uint16_t port;
    uint8_t listener, remedy;
    char first[ISO_TIME_SIZE], at[ISO_TIME_SIZE];
    char decision[65];
    char host[259];          /* at most 256 bytes of UTF-8, with control characters escaped */
    uint64_t sequence_again; /* differs when a reader has caught the slot half written */
};
_Static_assert(sizeof(struct journal_entry) == 416, "a stored format");

struct journal_header {
    char magic[24];
    char since[ISO_TIME_SIZE];
    uint64_t not_copied; /* records that --journal FILE did not get */
};

enum region {
    REGION_RECENT,
    REGION_TROUBLES,
    REGION_REACHED,
    REGION_COUNT,
};

extern const size_t region_slots[REGION_COUNT];

struct entries {
    struct journal_entry *list;
    size_t count;
};

struct journal_contents {
    struct journal_header header;
    struct entries regions[REGION_COUNT]; /* in the file's order */
    uint64_t total;                       /* records ever written */
};

/* An empty file is an empty journal. Records "journal_unreadable". */
int journal_file_read(int fd, struct journal_contents *contents);
void journal_contents_clear(struct journal_contents *contents);

/* These set errno. */
int journal_file_write(int fd, enum region region, size_t index, const struct journal_entry *entry);
int journal_file_reserve(int fd, enum region region, size_t index, size_t slots);

uint64_t latest_sequence(const struct entries *entries);
bool entry_is_allow(const struct journal_entry *entry);
bool entry_is_refusal(const struct journal_entry *entry);

/* {at, listener, host, port, decision} */
json_t *entry_record(const struct journal_entry *entry);

/* The last `limit` records of a ring whose sequence is above `after`, oldest first. */
json_t *ring_records(const struct entries *ring, uint64_t after, size_t limit);
/* The slot that a ring of that many slots writes next. */
size_t ring_next(const struct entries *ring, size_t slots);
