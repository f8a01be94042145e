#include "runtime/cli/show/journal.h"

#include <poll.h>
#include <sys/inotify.h>

#include "runtime/base/io.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/output.h"
#include "runtime/client/network/report.h"
#include "runtime/host/rpc/request.h"

static const char *field(const json_t *object, const char *key)
{
    const char *text = json_string_value(json_object_get(object, key));
    return text ? text : "";
}

/* Takes over the array of records or destinations. */
static json_t *in_view(json_t *all, struct journal_view view)
{
    for (size_t i = json_array_size(all); view.only_refused && i-- > 0;)
        if (!text_after(field(json_array_get(all, i), "decision"), "deny:"))
            json_array_remove(all, i);
    return all;
}

static void print_destinations(const json_t *destinations)
{
    json_auto_t *rows =
        json_pack("[[s, s, s, s, s]]", "DESTINATION", "VIA", "DECISION", "COUNT", "LAST");
    size_t index;
    const json_t *each;
    json_array_foreach (destinations, index, each) {
        json_int_t count = json_integer_value(json_object_get(each, "count"));
        json_array_append_new(rows, json_pack("[o, s, s, o, o]", destination_text(each),
                                              field(each, "listener"), field(each, "decision"),
                                              json_sprintf("%" JSON_INTEGER_FORMAT, count),
                                              json_sprintf("%.19sZ", field(each, "last"))));
    }
    print_table(stdout, rows);
    fflush(stdout);

    size_t shown = 0;
    json_array_foreach (destinations, index, each)
        if (json_object_get(each, "remedy") && shown++ < SUMMARY_LINES)
            notice("to allow %s: %s", field(each, "host"), field(each, "remedy"));
}

int journal_show(const struct space *space, struct journal_view view)
{
    scoped(journal_contents_clear) struct journal_contents contents = {0};
    if (journal_load_current(space, &contents) < 0)
        return -1;
    const char *word = view.json ? space->id : space_word(space);
    json_auto_t *destinations = in_view(journal_destinations(&contents, word), view);
    if (!view.json) {
        print_destinations(destinations);
        return 0;
    }
    json_t *records = journal_records(&contents, 0);
    json_int_t dropped = (json_int_t)(contents.total - json_array_size(records));
    const char *since =
        contents.header.since[0] ? contents.header.since : space_label(space, "created");
    return print_json(json_pack("{s:o, s:I, s:s?, s:O}", "records", in_view(records, view),
                                "dropped", dropped, "since", since, "destinations", destinations));
}

static int print_record(json_t *record, struct journal_view view)
{
    if (view.json)
        return print_json(json_incref(record));
    json_auto_t *destination = destination_text(record);
    scoped_free char *line =
        text_format("%s  %-8s  %s  %s", field(record, "at"), field(record, "listener"),
                    json_string_value(destination), field(record, "decision"));
    scoped_free char *escaped = text_escape(line, strlen(line), "");
    puts(escaped);
    return 0;
}

static int print_news(const struct space *space, struct journal_view view, uint64_t *seen)
{
    scoped(journal_contents_clear) struct journal_contents contents = {0};
    if (journal_load(space->dir, &contents) < 0)
        return -1;
    json_auto_t *records = in_view(journal_records(&contents, *seen), view);
    /* Not the total: a refusal may have been counted, with its record yet to come. */
    uint64_t recent = latest_sequence(&contents.regions[REGION_RECENT]);
    uint64_t reached = latest_sequence(&contents.regions[REGION_REACHED]);
    *seen = recent > reached ? recent : reached;
    for (size_t i = 0; i < json_array_size(records); i++)
        if (print_record(json_array_get(records, i), view) < 0)
            return -1;
    return fflush(stdout) == 0 ? 0 : fail_errno(ERR_OUTPUT_FAILED, "cannot print the journal");
}

int journal_follow(const struct space *space, struct journal_view view)
{
    /* The connection closes when the space stops. */
    scoped_fd supervisor = supervisor_connect(space);
    if (supervisor < 0 && !error_is(ERR_SPACE_NOT_RUNNING))
        return -1;
    scoped_fd changes = inotify_init1(IN_CLOEXEC | IN_NONBLOCK);
    if (supervisor >= 0 && inotify_add_watch(changes, FD_PATH(space->dir), IN_MODIFY) < 0) {
        error_set(ERR_JOURNAL_UNREADABLE, "cannot watch the journal");
        return fail_hint("Raise fs.inotify.max_user_instances, or leave out -f.");
    }

    struct pollfd watched[] = {
        {.fd = changes, .events = POLLIN},
        {.fd = supervisor, .events = POLLIN},
        {.fd = STDOUT_FILENO},
    };
    for (uint64_t seen = 0;;) {
        char events[4096];
        if (print_news(space, view, &seen) < 0)
            return -1;
        if (supervisor < 0 || watched[1].revents)
            return 0;
        if ((poll(watched, COUNT(watched), -1) < 0 && errno != EINTR) ||
            (read(changes, events, sizeof events) < 0 && errno != EAGAIN))
            return fail_errno(ERR_JOURNAL_UNREADABLE, "cannot wait for more records");
        if (watched[2].revents)
            return 0;
    }
}
