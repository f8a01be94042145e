#include "policy/units.h"

#include <inttypes.h>
#include <strings.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

struct unit {
    const char *name;
    uint64_t factor;
};

#define KIB 1024ULL
#define MIB (KIB * KIB)
#define GIB (MIB * KIB)
#define TIB (GIB * KIB)
#define DAY_MS 86400000ULL

static const struct unit size_units[] = {
    {"", 1},      {"b", 1},    {"k", KIB},   {"kb", KIB},  {"kib", KIB},
    {"m", MIB},   {"mb", MIB}, {"mib", MIB}, {"g", GIB},   {"gb", GIB},
    {"gib", GIB}, {"t", TIB},  {"tb", TIB},  {"tib", TIB}, {NULL, 0},
};

static const struct unit time_units[] = {
    {"", 1000}, {"ms", 1}, {"s", 1000}, {"m", 60000}, {"h", 3600000}, {"d", DAY_MS}, {NULL, 0},
};

/* Digits, perhaps a fraction, then a unit. strtod() alone would also take signs, "inf" and hex. */
static bool scaled(const char *text, const struct unit *units, uint64_t max, uint64_t *result)
{
    size_t length = strspn(text, DIGITS);
    if (length == 0)
        return false;
    if (text[length] == '.' && strspn(text + length + 1, DIGITS) > 0)
        length += 1 + strspn(text + length + 1, DIGITS);
    for (; units->name; units++) {
        if (strcasecmp(text + length, units->name) != 0)
            continue;
        double value = strtod(text, NULL) * (double)units->factor;
        if (value > (double)max)
            return false;
        *result = (uint64_t)(value + 0.5);
        return true;
    }
    return false;
}

int parse_count(const char *text, uint64_t min, uint64_t max, uint64_t *count)
{
    bool digits = text_made_of(text, DIGITS, 1, 19);
    uint64_t value = digits ? strtoull(text, NULL, 10) : 0;
    if (!digits || value < min || value > max)
        return fail(ERR_INVALID_OPTION, "'%s' is not a whole number from %" PRIu64 " to %" PRIu64,
                    text, min, max);
    *count = value;
    return 0;
}

int parse_port(const char *text, uint64_t *port)
{
    const char *protocol = strchrnul(text, '/');
    scoped_free char *number = text_format("%.*s", (int)(protocol - text), text);
    if (!*protocol || strcasecmp(protocol, "/tcp") == 0)
        return parse_count(number, 1, UINT16_MAX, port);
    error_set(ERR_INVALID_OPTION, "only TCP enters or leaves a space, and not %.16s", protocol);
    return fail_hint("Use the server's TCP port, or run its client inside with `spacerun exec`.");
}

int parse_size(const char *text, uint64_t *bytes)
{
    if (scaled(text, size_units, 1024 * TIB, bytes))
        return 0;
    error_set(ERR_INVALID_OPTION, "'%s' is not a size of up to 1024t", text);
    return fail_hint("Write it like 512m, 4g or 4GiB.");
}

int parse_duration(const char *text, int64_t *duration_ms)
{
    uint64_t value;
    if (!scaled(text, time_units, 365 * DAY_MS, &value)) {
        error_set(ERR_INVALID_OPTION, "'%s' is not a duration of up to 365d", text);
        return fail_hint("Write it like 30s, 5m or 2h.");
    }
    *duration_ms = (int64_t)value;
    return 0;
}

const char *format_size(uint64_t bytes, char out[SIZE_TEXT])
{
    static const char *const names[] = {"B", "KiB", "MiB", "GiB", "TiB", "PiB"};
    double value = (double)bytes;
    size_t unit = 0;
    for (; value >= 1024 && unit + 1 < COUNT(names); unit++)
        value /= 1024;
    text_put(out, SIZE_TEXT, "%.*f %s", unit > 0, value, names[unit]);
    return out;
}
