/*
 * The agent chooses what is recorded and how often, so every part has a cap, and the one fact that
 * must outlast any flood has a region of its own: that a destination was reached.
 */
#include "runtime/supervisor/egress/journal.h"

#include <fcntl.h>
#include <limits.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define MEMORY_RECORDS 500
#define HOST_LIMIT 256
#define RESERVED_SLOTS 256
#define RESERVED_TROUBLES 32
#define COPY_LIMIT (10U << 20)

struct journal {
    int space_dir, file, copy;
    char since[ISO_TIME_SIZE];

    struct entries memory;
    size_t memory_next;
    uint64_t memory_total;

    struct journal_contents stored; /* but for the recent records, which stay on disk */
    size_t next[REGION_COUNT];
    json_t *slots; /* by entry_key(): the index among the troubles or the reached */
    size_t copied_bytes;
};

struct journal *journal_new(int space_dir, int copy)
{
    struct journal *journal = allocate(1, sizeof *journal);
    *journal = (struct journal){.space_dir = space_dir, .file = -1, .copy = copy};
    iso_time_now(journal->since);
    if (copy >= 0)
        set_nonblocking(copy); /* it may be a pipe that nobody reads */
    return journal;
}

void journal_free(struct journal *journal)
{
    fd_close(&journal->file);
    fd_close(&journal->copy);
    journal_contents_clear(&journal->stored);
    json_decref(journal->slots);
    free(journal->memory.list);
    free(journal);
}

#define KEY_SIZE 352
#define ENTRY_KEY(entry) entry_key((char[KEY_SIZE]){0}, entry)
static const char *entry_key(char key[KEY_SIZE], const struct journal_entry *entry)
{
    text_put(key, KEY_SIZE, "%u %u %s %s", entry->listener, entry->port, entry->decision,
             entry->host);
    return key;
}

static void index_slot(struct journal *journal, enum region region, size_t index)
{
    json_object_set_new_nocheck(journal->slots,
                                ENTRY_KEY(&journal->stored.regions[region].list[index]),
                                json_integer((json_int_t)index));
}

static int write_header(const struct journal *journal, int fd)
{
    const struct journal_header *header = &journal->stored.header;
    return pwrite(fd, header, sizeof *header, 0) == sizeof *header ? 0 : -1;
}

int journal_prepare(struct journal *journal)
{
    if (journal->file >= 0)
        return 0;
    struct journal_contents *stored = &journal->stored;
    scoped_fd fd =
        openat(journal->space_dir, JOURNAL_FILE, O_RDWR | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);
    if (fd < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot open the journal");
    journal_contents_clear(stored);
    if (journal_file_read(fd, stored) < 0)
        return -1;
    if (!stored->header.magic[0])
        memcpy(stored->header.since, journal->since, sizeof journal->since);
    memcpy(stored->header.magic, JOURNAL_MAGIC, sizeof JOURNAL_MAGIC);
    stored->header.not_copied = 0;
    if (write_header(journal, fd) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot write the journal");

    journal->slots = json_object();
    for (enum region region = 0; region < REGION_COUNT; region++) {
        journal->next[region] = ring_next(&stored->regions[region], region_slots[region]);
        for (size_t i = 0; region != REGION_RECENT && i < stored->regions[region].count; i++)
            index_slot(journal, region, i);
    }
    free(pointer_take(&stored->regions[REGION_RECENT].list));
    stored->regions[REGION_RECENT].count = 0;
    /* Where a file system cannot set room aside, each write still tells. */
    journal_file_reserve(fd, REGION_REACHED, stored->regions[REGION_REACHED].count, RESERVED_SLOTS);
    journal_file_reserve(fd, REGION_TROUBLES, 0, RESERVED_TROUBLES);
    journal->file = fd_take(&fd);
    return 0;
}

/* Makes room at the end of a list, in steps, and gives the slot. */
static struct journal_entry *slot_at(struct entries *entries, size_t index)
{
    enum {
        STEP = 16
    };
    if (index == entries->count && entries->count++ % STEP == 0)
        entries->list = reallocate(entries->list, index + STEP, sizeof *entries->list);
    return &entries->list[index];
}

static int add_destination(struct journal *journal, enum region region,
                           const struct journal_entry *entry)
{
    struct entries *entries = &journal->stored.regions[region];
    size_t index = journal->next[region];
    if ((region == REGION_REACHED && entries->count == region_slots[region]) ||
        journal_file_write(journal->file, region, index, entry) < 0)
        return -1;
    if (index < entries->count)
        json_object_del(journal->slots, ENTRY_KEY(&entries->list[index]));
    *slot_at(entries, index) = *entry;
    index_slot(journal, region, index);
    journal->next[region] = (index + 1) % region_slots[region];

    if (region == REGION_REACHED && entries->count % (RESERVED_SLOTS / 2) == 0 &&
        entries->count + RESERVED_SLOTS <= region_slots[region])
        journal_file_reserve(journal->file, region, entries->count, RESERVED_SLOTS);
    return 0;
}

/* 1 for a destination and decision that are new, 0 for known ones, -1 when they found no room. */
static int store(struct journal *journal, struct journal_entry *entry)
{
    if (journal_prepare(journal) < 0)
        return -1;
    entry->sequence = entry->sequence_again = journal->stored.total + entry->count;
    enum region region = entry_is_allow(entry) ? REGION_REACHED : REGION_TROUBLES;
    const json_t *known = json_object_get(journal->slots, ENTRY_KEY(entry));
    if (known) {
        size_t index = (size_t)json_integer_value(known);
        struct journal_entry *sum = &journal->stored.regions[region].list[index];
        sum->sequence = sum->sequence_again = entry->sequence;
        sum->count += entry->count;
        sum->remedy = entry->remedy;
        memcpy(sum->at, entry->at, sizeof sum->at);
        journal_file_write(journal->file, region, index, sum);
    } else if (add_destination(journal, region, entry) < 0) {
        return -1;
    }
    journal->stored.total = entry->sequence;
    size_t *next = &journal->next[REGION_RECENT];
    if (journal_file_write(journal->file, REGION_RECENT, *next, entry) == 0)
        *next = (*next + 1) % region_slots[REGION_RECENT];
    return !known;
}

static void remember(struct journal *journal, struct journal_entry entry)
{
    journal->memory_total += entry.count;
    entry.sequence = journal->memory_total;
    *slot_at(&journal->memory, journal->memory_next) = entry;
    journal->memory_next = (journal->memory_next + 1) % MEMORY_RECORDS;
}

/* Past its cap, the copy still gets the first record of each destination that is reached. */
static void copy_out(struct journal *journal, const struct journal_entry *entry, bool must)
{
    char line[PIPE_BUF];
    size_t length = 0;
    uint64_t copied = 0;
    if (must || journal->copied_bytes < COPY_LIMIT) {
        json_auto_t *record = entry_record(entry);
        length = json_dumpb(record, line, sizeof line - 1, JSON_COMPACT);
    }
    if (length > 0 && length < sizeof line) {
        line[length++] = '\n';
        while (copied < entry->count && ((must && !copied) || journal->copied_bytes < COPY_LIMIT) &&
               write(journal->copy, line, length) == (ssize_t)length) {
            journal->copied_bytes += length;
            copied++;
        }
    }
    journal->stored.header.not_copied += entry->count - copied;
    if (copied < entry->count && journal->file >= 0)
        write_header(journal, journal->file);
}

static void put_host(struct journal_entry *entry, const char *host)
{
    scoped_free char *escaped = text_escape(host, strlen(host), "");
    size_t length = strnlen(escaped, HOST_LIMIT);
    while ((escaped[length] & 0xc0) == 0x80) /* not inside a character */
        length--;
    memcpy(entry->host, escaped, length);
}

int journal_write(struct journal *journal, const struct event_record *record)
{
    struct journal_entry entry = {.count = record->count ? record->count : 1,
                                  .port = record->port,
                                  .listener = (uint8_t)record->listener,
                                  .remedy = (uint8_t)record->remedy};
    iso_time_now(entry.at);
    memcpy(entry.first, entry.at, sizeof entry.first);
    text_put(entry.decision, sizeof entry.decision, "%s", record->decision);
    put_host(&entry, record->host ? record->host : "");

    int is_new = store(journal, &entry);
    if (is_new < 0 && entry_is_allow(&entry))
        return -1;
    remember(journal, entry);
    if (journal->copy >= 0)
        copy_out(journal, &entry, is_new > 0 && entry_is_allow(&entry));
    return 0;
}

json_t *journal_recent(const struct journal *journal)
{
    json_t *records = ring_records(&journal->memory, 0, MEMORY_RECORDS);
    json_int_t dropped = (json_int_t)(journal->memory_total - json_array_size(records));
    return json_pack("{s:o, s:I, s:s}", "records", records, "dropped", dropped, "since",
                     journal->since);
}
