#include "runtime/client/network/report.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "policy/address.h"
#include "policy/agents.h"
#include "policy/name.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/host/rpc/request.h"

#define CATCH_UP_MS 2000

int journal_load(int space_dir, struct journal_contents *contents)
{
    *contents = (struct journal_contents){0};
    scoped_fd fd = openat(space_dir, JOURNAL_FILE, O_RDONLY | O_NOFOLLOW | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : fail_errno(ERR_JOURNAL_UNREADABLE, "cannot open the journal");
    return journal_file_read(fd, contents);
}

/* A client can have its answer before the supervisor has read the note about it. */
static void let_supervisor_catch_up(const struct space *space)
{
    scoped_fd connection = supervisor_connect(space);
    struct timeval patience = timeval_from_ms(CATCH_UP_MS); /* the file is readable without it */
    if (connection >= 0 &&
        setsockopt(connection, SOL_SOCKET, SO_RCVTIMEO, &patience, sizeof patience) == 0)
        json_decref(
            supervisor_call(connection, json_pack("{s:s}", "op", "network.catch-up"), NULL, 0));
}

int journal_load_current(const struct space *space, struct journal_contents *contents)
{
    if (space_is_running(space))
        let_supervisor_catch_up(space);
    return journal_load(space->dir, contents);
}

static int by_sequence(const void *left, const void *right)
{
    const struct journal_entry *a = left, *b = right;
    return (a->sequence > b->sequence) - (a->sequence < b->sequence);
}

/* Copies the ring's entries after that sequence in order, cut to as many records as it has slots.
 */
static size_t copy_recent(const struct entries *ring, uint64_t after, struct journal_entry *to)
{
    uint64_t room = region_slots[REGION_RECENT];
    size_t oldest = ring_next(ring, ring->count), count = 0;
    for (size_t i = ring->count; i-- > 0 && room > 0; count++) {
        to[count] = ring->list[(oldest + i) % ring->count];
        if (to[count].sequence <= after)
            break;
        to[count].count = to[count].count < room ? to[count].count : room;
        room -= to[count].count;
    }
    qsort(to, count, sizeof *to, by_sequence);
    return count;
}

json_t *journal_records(const struct journal_contents *contents, uint64_t after)
{
    const struct entries *ring = &contents->regions[REGION_RECENT];
    const struct entries *reached = &contents->regions[REGION_REACHED];
    scoped_free struct journal_entry *all = allocate(ring->count + reached->count, sizeof *all);
    size_t recent = copy_recent(ring, after, all), count = recent;
    /* The ring has lost it to a flood, or never got it because the disk was full. */
    for (size_t i = 0; i < reached->count; i++) {
        const struct journal_entry *entry = &reached->list[i];
        if (entry->sequence > after && !bsearch(entry, all, recent, sizeof *all, by_sequence)) {
            all[count] = *entry;
            all[count++].count = 1;
        }
    }
    qsort(all, count, sizeof *all, by_sequence);
    return ring_records(&(struct entries){all, count}, after, SIZE_MAX);
}

/* The agent chose the host. A valid name holds nothing that a shell reads, and is no option. */
static char *remedy_text(const struct journal_entry *entry, const char *id)
{
    struct address address;
    bool by_address = entry->remedy == REMEDY_ALLOW_ADDRESS;
    if (entry->remedy == REMEDY_NONE ||
        !(by_address ? address_parse(entry->host, &address) : name_valid(entry->host)))
        return NULL;
    struct target target = {.port = entry->port};
    char authority[AUTHORITY_SIZE];
    text_put(target.host, sizeof target.host, "%s", entry->host);
    target_format(&target, by_address ? 0 : HTTPS_PORT, authority);
    scoped_free char *word = text_shell_word(authority);

    bool fake = entry->remedy == REMEDY_FAKE_IP_DNS;
    const char *flag = by_address                                      ? "--allow-address "
                       : fake || entry->remedy == REMEDY_ALLOW_PRIVATE ? "--allow-private "
                                                                       : "";
    if (id)
        return text_format("spacerun allow %s%s %s%s", flag, id, word,
                           fake ? " # or, for every name, make the space with --fake-ip-dns" : "");
    return fake ? text_copy("--fake-ip-dns") : text_format("%s%s", *flag ? flag : "--allow ", word);
}

json_t *journal_destinations(const struct journal_contents *contents, const char *id)
{
    json_t *destinations = json_array();
    for (enum region region = REGION_REACHED; region > REGION_RECENT; region--) {
        for (size_t i = 0; i < contents->regions[region].count; i++) {
            const struct journal_entry *entry = &contents->regions[region].list[i];
            scoped_free char *remedy = remedy_text(entry, id);
            json_t *destination = entry_record(entry);
            json_object_del(destination, "at");
            json_object_update_new(
                destination, json_pack("{s:I, s:s, s:s, s:s*}", "count", (json_int_t)entry->count,
                                       "first", entry->first, "last", entry->at, "remedy", remedy));
            json_array_append_new(destinations, destination);
        }
    }
    return destinations;
}

json_t *destination_text(const json_t *record)
{
    const char *host = json_string_value(json_object_get(record, "host"));
    int port = (int)json_integer_value(json_object_get(record, "port"));
    if (!host || !*host)
        return json_string("-");
    return port ? json_sprintf(strchr(host, ':') ? "[%s]:%d" : "%s:%d", host, port)
                : json_string(host);
}

static const struct {
    const char *decision, *meaning;
} meanings[] = {
    {"deny:not-on-allowlist", "not on the allowlist"},
    {"deny:port", "port not allowed"},
    {"deny:not-connect", "plain HTTP not allowed"},
    {"deny:blocked-address", "private or local address"},
    {"deny:not-a-name", "not a host name"},
    {"deny:always-refused", "denied"},
    {"deny:unresolved", "does not resolve"},
    {"deny:declined", "you said no"},
    {"deny:too-many-questions", "too many questions were waiting"},
    {"deny:no-service", "no such service"},
    {"deny:sni-mismatch", "TLS named another host"},
    {"deny:too-many-tunnels", "too many tunnels (--max-tunnels)"},
    {"deny:too-many-connections", "too many connections (--max-corridor, --max-window)"},
    {"deny:http2", "a grant cannot carry gRPC or HTTP/2; use the API's REST form, or --allow its "
                   "host and hand the key over with -e"},
    {"deny:no-grant", "no such grant"},
    {"deny:path-walks-out", "the path leaves its grant"},
    {"deny:outside-grant", "outside the grant's methods or path"},
    {"deny:journal-full", "the journal or the disk is full"},
};

static const char *meaning_of(const char *decision)
{
    for (size_t i = 0; i < COUNT(meanings); i++)
        if (text_after(decision, meanings[i].decision))
            return meanings[i].meaning;
    return decision;
}

static void print_refusal(const struct journal_entry *entry, const char *id)
{
    json_auto_t *record = entry_record(entry);
    if (entry->port)
        json_object_set_new(record, "port", json_integer(entry->port));
    json_auto_t *destination = destination_text(record);
    scoped_free char *remedy = remedy_text(entry, id);
    char times[32] = "";
    if (entry->count > 1)
        text_put(times, sizeof times, ", %llu times", (unsigned long long)entry->count);
    notice("refused %s (%s%s)%s%s", entry->host[0] ? json_string_value(destination) : "a request",
           meaning_of(entry->decision), times, remedy ? "; to allow it: " : "",
           remedy ? remedy : "");
    if (entry->remedy == REMEDY_ALLOW_BESIDE_GRANT)
        notice("  (its grant works without that, and a tunnel would let the agent use other keys)");
}

/* An agent works without its statistics, and nobody should be advised to allow them. */
static bool is_worth_a_line(const struct journal_entry *entry)
{
    return entry_is_refusal(entry) && !(text_after(entry->decision, "deny:not-on-allowlist") &&
                                        is_statistics_host(entry->host));
}

static void print_refusals(const struct journal_contents *contents, const char *id)
{
    const struct entries *troubles = &contents->regions[REGION_TROUBLES];
    size_t count = 0;
    for (size_t i = 0; i < troubles->count; i++)
        if (is_worth_a_line(&troubles->list[i]) && count++ < SUMMARY_LINES)
            print_refusal(&troubles->list[i], id);
    if (count > SUMMARY_LINES && id)
        notice("refused %zu more; see spacerun journal --refused %s", count - SUMMARY_LINES, id);
    else if (count > SUMMARY_LINES)
        notice("refused %zu more; --journal FILE records them all", count - SUMMARY_LINES);
}

/* An agent can fill a --journal pipe with refusals, and the space's own journal is about to go. */
static void print_reached(const struct entries *reached)
{
    for (size_t i = 0; i < reached->count; i++) {
        json_auto_t *record = entry_record(&reached->list[i]);
        json_auto_t *destination = destination_text(record);
        notice("  reached %s", json_string_value(destination));
    }
}

void network_print_refusals(int space_dir, const char *id)
{
    scoped(journal_contents_clear) struct journal_contents contents = {0};
    if (journal_load(space_dir, &contents) < 0)
        notice("%s", last_error()->message);
    print_refusals(&contents, id);
    if (contents.header.not_copied == 0)
        return;
    notice("the --journal file lacks %llu records: it passed 10 MiB, or could not be written",
           (unsigned long long)contents.header.not_copied);
    if (!id)
        print_reached(&contents.regions[REGION_REACHED]);
}

/* A destination keeps its slot, until the oldest gives way to a new one. */
static void subtract(struct entries *troubles, const struct journal_contents *before)
{
    const struct entries *earlier = &before->regions[REGION_TROUBLES];
    size_t kept = 0;
    for (size_t i = 0; i < troubles->count; i++) {
        struct journal_entry entry = troubles->list[i];
        if (i < earlier->count && text_equal(earlier->list[i].first, entry.first) &&
            text_equal(earlier->list[i].host, entry.host))
            entry.count -= earlier->list[i].count;
        if (entry.count > 0)
            troubles->list[kept++] = entry;
    }
    troubles->count = kept;
}

void network_print_refusals_since(const struct space *space, const struct journal_contents *before)
{
    struct error outcome = *last_error();
    scoped(journal_contents_clear) struct journal_contents now = {0};
    if (journal_load_current(space, &now) == 0 && now.total > before->total) {
        subtract(&now.regions[REGION_TROUBLES], before);
        print_refusals(&now, space_word(space));
    }
    *last_error() = outcome;
}
