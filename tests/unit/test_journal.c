#include <criterion/criterion.h>
#include <fcntl.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/stat.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"
#include "runtime/client/network/report.h"
#include "runtime/supervisor/egress/journal.h"

static char folder[] = "/tmp/spacerun-journal-XXXXXX";
static int dir;
static struct journal *journal;

static void set_up(void)
{
    cr_assert(mkdtemp(folder));
    dir = open_dir_at(AT_FDCWD, folder);
    journal = journal_new(dir, openat(dir, "copy", O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}

static void tear_down(void)
{
    journal_free(journal);
    close(dir);
    tree_remove(AT_FDCWD, folder);
}

TestSuite(journal, .init = set_up, .fini = tear_down);

static int record(const char *decision, const char *host)
{
    return journal_write(journal,
                         &(struct event_record){.host = host, .port = 443, .decision = decision});
}

static void flood(const char *decision, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        scoped_free char *host = text_format("%0200zu.org", i);
        cr_assert_eq(record(decision, host), 0);
    }
}

static json_t *stored_records(uint64_t after)
{
    scoped(journal_contents_clear) struct journal_contents contents = {0};
    cr_assert_eq(journal_load(dir, &contents), 0);
    return journal_records(&contents, after);
}

static const char *host_at(const json_t *records, size_t index)
{
    return json_string_value(json_object_get(json_array_get(records, index), "host"));
}

Test(journal, makes_no_file_until_it_has_a_record)
{
    cr_expect_eq(faccessat(dir, JOURNAL_FILE, F_OK, 0), -1);
    json_auto_t *none = stored_records(0);
    cr_expect_eq(json_array_size(none), 0);
}

Test(journal, a_flood_evicts_no_destination_and_passes_no_cap)
{
    record("allow", "reached.org");
    flood("deny:not-on-allowlist", 40000);
    record("allow", "late.org");

    json_auto_t *records = stored_records(0);
    cr_expect_eq(json_array_size(records), region_slots[REGION_RECENT] + 1);
    cr_expect_str_eq(host_at(records, 0), "reached.org");
    cr_expect_str_eq(host_at(records, json_array_size(records) - 1), "late.org");

    json_auto_t *recent = journal_recent(journal);
    cr_expect_eq(json_array_size(json_object_get(recent, "records")), 500);
    cr_expect_eq(json_integer_value(json_object_get(recent, "dropped")), 40002 - 500);
    cr_expect_str_eq(host_at(json_object_get(recent, "records"), 499), "late.org");

    struct stat file;
    cr_expect(fstatat(dir, JOURNAL_FILE, &file, 0) == 0 && file.st_size < 3 << 20);
    scoped_free char *copy = read_file_at(dir, "copy", (10U << 20) + 4096, NULL);
    cr_expect(copy && strstr(copy, "reached.org") && strstr(copy, "late.org"));
}

Test(journal, a_full_table_refuses_only_new_destinations)
{
    record("allow", "first.org");
    flood("allow", region_slots[REGION_REACHED] - 1);
    cr_expect_eq(record("allow", "new.org"), -1);
    cr_expect_eq(record("allow", "first.org"), 0);
    cr_expect_eq(record("deny:journal-full", "new.org"), 0);
}

Test(journal, a_destination_that_cannot_be_written_is_refused)
{
    record("allow", "first.org");
    struct rlimit before;
    getrlimit(RLIMIT_FSIZE, &before);
    signal(SIGXFSZ, SIG_IGN);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){4096, before.rlim_max});
    int fresh = record("allow", "new.org"), known = record("allow", "first.org");
    setrlimit(RLIMIT_FSIZE, &before);
    cr_expect(fresh == -1 && known == 0);
}

Test(journal, goes_on_after_a_restart)
{
    flood("deny:port", region_slots[REGION_RECENT] + 5);
    journal_write(journal, &(struct event_record){
                               .host = "a.org", .port = 443, .decision = "allow", .count = 3});
    journal_free(journal);
    journal = journal_new(dir, -1);
    record("allow", "a.org");
    record("allow", "b.org");

    json_auto_t *news = stored_records(region_slots[REGION_RECENT] + 5);
    cr_assert_eq(json_array_size(news), 5);
    cr_expect_str_eq(host_at(news, 4), "b.org");
    scoped(journal_contents_clear) struct journal_contents contents = {0};
    journal_load(dir, &contents);
    cr_assert_eq(contents.regions[REGION_REACHED].count, 2);
    cr_expect_eq(contents.regions[REGION_REACHED].list[0].count, 4);
}

Test(journal, an_agents_bytes_stay_text)
{
    char wide[256] = "\x01\x02\x03";
    for (size_t i = 0; i < 84; i++)
        memcpy(wide + 3 + 3 * i, "\xe2\x82\xac", 4);
    record("deny:not-a-name", "a\x1b[2J\xff");
    record("deny:not-a-name", wide);
    json_auto_t *records = stored_records(0);
    cr_expect_str_eq(host_at(records, 0), "a\\x1b[2J\\xff");
    cr_expect_eq(strlen(host_at(records, 1)), 255);
}
