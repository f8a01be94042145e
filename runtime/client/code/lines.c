/*
 * Git compares each of the three versions with the other two. A place that the apply changed is
 * then looked up on both sides: do its old lines stand in the file now, or its new ones? All the
 * pairs go into two trees, under numbers, so that one git does the work.
 */
#include "runtime/client/code/lines.h"

#include <sys/param.h>

#include "runtime/base/io.h"

enum {
    BEFORE_AFTER,
    BEFORE_NOW,
    AFTER_NOW,
    PAIRS
};

struct range {
    size_t first, count;
};

struct hunk {
    struct range old, new;
};

struct hunks {
    struct hunk *items;
    size_t count, capacity;
};

static int make_tree(const struct work *work, const struct comparison *comparisons, size_t count,
                     bool left, object_id tree)
{
    scoped_paths entries = {0};
    for (size_t i = 0; i < count * PAIRS; i++) {
        const struct comparison *each = &comparisons[i / PAIRS];
        const char *lefts[PAIRS] = {each->before, each->before, each->after};
        const char *rights[PAIRS] = {each->after, each->now, each->now};
        scoped_free char *entry =
            text_format("100644 blob %s\t%012zu", (left ? lefts : rights)[i % PAIRS], i);
        paths_add(&entries, entry);
    }
    struct program make = {
        .argv = ARGS("mktree", "-z"), .input = entries.text, .input_length = entries.length};
    return git_id_of(&work->objects, make, tree);
}

/* "7,2", or "7" for one line. An empty range is given by the line before it. */
static struct range parse_range(char *text, char **end)
{
    struct range range = {.first = strtoul(text, end, 10), .count = 1};
    if (**end == ',')
        range.count = strtoul(*end + 1, end, 10);
    range.first += range.count == 0;
    return range;
}

static void add_hunk(struct hunks *hunks, char *header)
{
    if (hunks->count == hunks->capacity)
        hunks->items =
            reallocate(hunks->items, hunks->capacity = 2 * hunks->count + 8, sizeof *hunks->items);
    struct hunk *hunk = &hunks->items[hunks->count++];
    hunk->old = parse_range(header + strlen("@@ -"), &header);
    hunk->new = parse_range(header + strlen(" +"), &header);
}

struct fate {
    size_t standing; /* lines of the range that the hunks leave alone */
    size_t added;    /* lines that they put in it, or in its gap if it is empty */
};

/* Ranges come in order, so `from` only moves on. */
static struct fate fate_of(struct range range, const struct hunks *hunks, size_t *from)
{
    struct fate fate = {.standing = range.count};
    size_t end = range.first + range.count;
    for (size_t i = *from; i < hunks->count && hunks->items[i].old.first <= end; i++) {
        const struct hunk *hunk = &hunks->items[i];
        size_t hunk_end = hunk->old.first + hunk->old.count;
        if (hunk_end < range.first) {
            *from = i + 1;
            continue;
        }
        fate.standing -= MIN(end, hunk_end) - MAX(range.first, hunk->old.first);
        /* A neighbour that was changed line for line has put nothing between. */
        fate.added += hunk->new.count - MIN(hunk->new.count, hunk->old.count);
    }
    return fate;
}

static void judge(struct comparison *comparison, const struct hunks pairs[PAIRS])
{
    size_t at_before = 0, at_after = 0;
    for (size_t i = 0; i < pairs[BEFORE_AFTER].count; i++) {
        const struct hunk *hunk = &pairs[BEFORE_AFTER].items[i];
        struct fate old = fate_of(hunk->old, &pairs[BEFORE_NOW], &at_before);
        size_t new = fate_of(hunk->new, &pairs[AFTER_NOW], &at_after).standing;
        if (hunk->old.count == 0) {
            comparison->kept += new > 0 && old.added > 0;
            comparison->reverted += new == 0 && 2 * old.added < hunk->new.count;
        } else {
            comparison->kept += hunk->new.count ? new > old.standing : old.standing == 0;
            comparison->reverted += old.standing > new && 2 * old.standing >= hunk->old.count;
        }
    }
    for (size_t i = 0; i < pairs[BEFORE_NOW].count; i++)
        comparison->distance +=
            pairs[BEFORE_NOW].items[i].old.count + pairs[BEFORE_NOW].items[i].new.count;
}

static void read_hunks(FILE *patch, struct hunks *pairs, size_t count)
{
    scoped_free char *line = NULL;
    size_t capacity = 0, pair = count;
    while (getline(&line, &capacity, patch) > 0) {
        const char *number = text_after(line, "diff --git a/");
        if (number)
            pair = strtoul(number, NULL, 10);
        else if (pair < count && text_after(line, "@@ -"))
            add_hunk(&pairs[pair], line);
    }
}

int lines_compare(const struct checkout *checkout, const struct work *work,
                  struct comparison *comparisons, size_t count)
{
    object_id left, right;
    if (count == 0)
        return 0;
    scoped_fd file = scratch_file(checkout, "hunks");
    if (file < 0 || make_tree(work, comparisons, count, true, left) < 0 ||
        make_tree(work, comparisons, count, false, right) < 0)
        return -1;
    struct program compare = {
        .argv = ARGS("diff-tree", "-p", "--unified=0", "--text", "--ignore-cr-at-eol",
                     "--no-renames", left, right, "--"),
        .spool_fd = file,
        .output_limit = 8 * checkout->caps.apply + checkout->caps.listing,
        .timeout_ms = checkout->caps.timeout_ms,
        .progress = "comparing your files with earlier applies",
    };
    if (git_do(&work->objects, compare) < 0)
        return error_is(ERR_COMMAND_OUTPUT_TOO_LARGE) ? fail_hint("Raise --max-apply.") : -1;
    scoped(file_close) FILE *patch = fopen(FD_PATH(file), "re");
    if (!patch)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot read a comparison");
    scoped_free struct hunks *pairs = allocate(count * PAIRS, sizeof *pairs);
    read_hunks(patch, pairs, count * PAIRS);
    for (size_t i = 0; i < count; i++)
        judge(&comparisons[i], pairs + i * PAIRS);
    for (size_t i = 0; i < count * PAIRS; i++)
        free(pairs[i].items);
    return 0;
}
