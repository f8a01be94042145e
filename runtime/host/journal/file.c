#include "runtime/host/journal/file.h"

#include <fcntl.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define SLOT_SIZE sizeof(struct journal_entry)
#define SLOTS_PER_READ 32
#define READS_OF_A_TORN_SLOT 8

const size_t region_slots[REGION_COUNT] = {4096, 1024, 16384};

static const char *const listener_names[LISTENER_COUNT] = {"corridor", "window", "control",
                                                           "service"};

static off_t slot_offset(enum region region, size_t index)
{
    size_t slot = 1 + index;
    for (enum region each = 0; each < REGION_COUNT; each++)
        slot += each < region ? region_slots[each] : 0;
    return (off_t)(slot * SLOT_SIZE);
}

int journal_file_write(int fd, enum region region, size_t index, const struct journal_entry *entry)
{
    ssize_t written = pwrite(fd, entry, SLOT_SIZE, slot_offset(region, index));
    if (written >= 0 && (size_t)written < SLOT_SIZE)
        errno = ENOSPC;
    return written == SLOT_SIZE ? 0 : -1;
}

int journal_file_reserve(int fd, enum region region, size_t index, size_t slots)
{
    return fallocate(fd, 0, slot_offset(region, index), (off_t)(slots * SLOT_SIZE));
}

#define TERMINATE(text) ((text)[sizeof(text) - 1] = '\0')

/* False for a slot that is free, or that a full disk or a power cut left half written. */
static bool settle(int fd, off_t offset, struct journal_entry *entry)
{
    for (int i = 0; i < READS_OF_A_TORN_SLOT && entry->sequence != entry->sequence_again; i++)
        if (pread(fd, entry, SLOT_SIZE, offset) != SLOT_SIZE)
            return false;
    TERMINATE(entry->first);
    TERMINATE(entry->at);
    TERMINATE(entry->decision);
    TERMINATE(entry->host);
    return entry->sequence != 0 && entry->sequence_again != 0 && entry->listener < LISTENER_COUNT;
}

static int read_region(int fd, enum region region, struct entries *entries)
{
    struct journal_entry slots[SLOTS_PER_READ];
    while (entries->count < region_slots[region]) {
        ssize_t got = pread(fd, slots, sizeof slots, slot_offset(region, entries->count));
        if (got < 0)
            return -1;
        entries->list = reallocate(entries->list, entries->count + SLOTS_PER_READ, SLOT_SIZE);
        for (size_t i = 0; i < SLOTS_PER_READ; i++) {
            if (i >= (size_t)got / SLOT_SIZE ||
                !settle(fd, slot_offset(region, entries->count), &slots[i]))
                return 0;
            entries->list[entries->count++] = slots[i];
        }
    }
    return 0;
}

uint64_t latest_sequence(const struct entries *entries)
{
    uint64_t latest = 0;
    for (size_t i = 0; i < entries->count; i++)
        if (entries->list[i].sequence > latest)
            latest = entries->list[i].sequence;
    return latest;
}

int journal_file_read(int fd, struct journal_contents *contents)
{
    *contents = (struct journal_contents){0};
    struct journal_header *header = &contents->header;
    if (pread(fd, header, sizeof *header, 0) < 0)
        return fail_errno(ERR_JOURNAL_UNREADABLE, "cannot read the journal");
    TERMINATE(header->magic);
    TERMINATE(header->since);
    if (header->magic[0] && !text_equal(header->magic, JOURNAL_MAGIC)) {
        error_set(ERR_JOURNAL_UNREADABLE, "the journal is damaged, or from a later spacerun");
        return fail_hint("Stop the space, and move the file \"journal\" out of its folder.");
    }
    /* The ring comes last, as it does for the writer: it then holds all that went before. */
    for (enum region region = REGION_COUNT; region-- > 0;) {
        struct entries *entries = &contents->regions[region];
        if (read_region(fd, region, entries) < 0)
            return fail_errno(ERR_JOURNAL_UNREADABLE, "cannot read the journal");
        uint64_t latest = latest_sequence(entries);
        contents->total = latest > contents->total ? latest : contents->total;
    }
    return 0;
}

void journal_contents_clear(struct journal_contents *contents)
{
    for (enum region region = 0; region < REGION_COUNT; region++)
        free(contents->regions[region].list);
    *contents = (struct journal_contents){0};
}

bool entry_is_allow(const struct journal_entry *entry)
{
    return text_equal(entry->decision, "allow");
}

bool entry_is_refusal(const struct journal_entry *entry)
{
    return text_after(entry->decision, "deny:") != NULL;
}

json_t *entry_record(const struct journal_entry *entry)
{
    /* The entry keeps the port of a plain request for the remedy's sake; a record has none. */
    int port = text_equal(entry->decision, "deny:not-connect") ? 0 : entry->port;
    return json_pack("{s:s, s:s, s:s, s:i, s:s}", "at", entry->at, "listener",
                     listener_names[entry->listener], "host", entry->host, "port", port, "decision",
                     entry->decision);
}

size_t ring_next(const struct entries *ring, size_t slots)
{
    if (ring->count < slots)
        return ring->count;
    size_t oldest = 0;
    for (size_t i = 1; i < ring->count; i++)
        if (ring->list[i].sequence < ring->list[oldest].sequence)
            oldest = i;
    return oldest;
}

json_t *ring_records(const struct entries *ring, uint64_t after, size_t limit)
{
    json_t *records = json_array();
    size_t oldest = ring_next(ring, ring->count);
    for (size_t i = ring->count; i-- > 0 && json_array_size(records) < limit;) {
        const struct journal_entry *entry = &ring->list[(oldest + i) % ring->count];
        if (entry->sequence <= after)
            break;
        json_auto_t *record = entry_record(entry);
        for (uint64_t n = 0; record && n < entry->count && json_array_size(records) < limit; n++)
            json_array_insert(records, 0, record);
    }
    return records;
}
