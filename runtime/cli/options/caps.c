#include "runtime/cli/options/caps.h"

#include "policy/units.h"
#include "runtime/client/code/git.h"

#define MOST_CHANGES 100000000
#define LARGEST_SIZE MEBIBYTES(1 << 20)

const struct flag timeout_flags[] = {
    {"timeout", 0, "DURATION", false, "Give each step this long, from 1s to 24h (default 10m)"},
    {0},
};

const struct flag cap_flags[] = {
    {"max-transfer", 0, "SIZE", false, "Most compressed bytes to bring out (default 256m)"},
    {"max-size", 0, "SIZE", false, "Most bytes of new files and commits, inflated (default 128m)"},
    {"max-changes", 0, "N", false, "Most changed paths, and most new objects (default 100000)"},
    {"max-apply", 0, "SIZE", false, "Most old and new bytes in one apply (default 128m)"},
    {0},
};

static int read_size(const struct args *args, const char *name, uint64_t *bytes)
{
    const char *text = args_value(args, name);
    if (text && (parse_size(text, bytes) < 0 || *bytes == 0 || *bytes > LARGEST_SIZE))
        return fail(ERR_INVALID_LIMIT, "--%s takes a size from 1 byte to 1024g, such as 512m",
                    name);
    return 0;
}

int caps_from_options(const struct args *args, struct caps *caps)
{
    *caps = default_caps;
    const char *timeout = args_value(args, "timeout"), *changes = args_value(args, "max-changes");
    if (timeout && (parse_duration(timeout, &caps->timeout_ms) < 0 || caps->timeout_ms < 1000 ||
                    caps->timeout_ms > MINUTES(24 * 60)))
        return fail(ERR_INVALID_TIMEOUT, "--timeout takes a duration from 1s to 24h");
    if (changes && parse_count(changes, 1, MOST_CHANGES, &caps->changes) < 0)
        return fail(ERR_INVALID_LIMIT, "--max-changes takes a number from 1 to %d", MOST_CHANGES);
    if (read_size(args, "max-transfer", &caps->transfer) < 0 ||
        read_size(args, "max-size", &caps->size) < 0 ||
        read_size(args, "max-apply", &caps->apply) < 0)
        return -1;

    return 0;
}
