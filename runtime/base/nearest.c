#include "runtime/base/nearest.h"

#include <ctype.h>
#include <sys/param.h>

#include "runtime/base/text.h"

#define MAX_COMPARED 100
#define SHORT_WORD 3
#define LONG_WORD 6
#define SHORTEST_PREFIX 3

static bool same(char a, char b)
{
    return tolower((unsigned char)a) == tolower((unsigned char)b);
}

size_t spelling_distance(const char *typed, const char *known)
{
    size_t length = strnlen(typed, MAX_COMPARED), count = strnlen(known, MAX_COMPARED);
    size_t rows[3][MAX_COMPARED + 1] = {0};
    for (size_t k = 0; k <= count; k++) {
        size_t *row = rows[k % 3], *last = rows[(k + 2) % 3], *before = rows[(k + 1) % 3];
        for (size_t t = 0; t <= length; t++) {
            if (k == 0 || t == 0) {
                row[t] = k + t;
                continue;
            }
            size_t shifted = MIN(last[t], row[t - 1]) + 1;
            size_t changed = last[t - 1] + !same(typed[t - 1], known[k - 1]);
            row[t] = MIN(shifted, changed);
            if (k > 1 && t > 1 && same(typed[t - 1], known[k - 2]) &&
                same(typed[t - 2], known[k - 1]))
                row[t] = MIN(row[t], before[t - 2] + 1);
        }
    }
    return rows[count % 3][length];
}

void nearest_offer(struct nearest *nearest, const char *known)
{
    size_t length = strlen(nearest->typed);
    bool telling = length >= LONG_WORD || (length > SHORT_WORD && same(*nearest->typed, *known));
    size_t tolerated = telling ? 2 : 1;
    /* In halves: a word's beginning counts as less like it than a slip, and more than two. */
    size_t distance = 2 * spelling_distance(nearest->typed, known);
    bool begins = length >= SHORTEST_PREFIX && strncasecmp(nearest->typed, known, length) == 0;
    if (begins)
        distance = MIN(distance, 3);
    else if (distance > 2 * tolerated || length < 2)
        return;
    if (*nearest->word && distance >= nearest->distance)
        return;
    text_put(nearest->word, sizeof nearest->word, "%s", known);
    nearest->distance = distance;
}

void nearest_hint(const struct nearest *nearest, const char *mark)
{
    const char *rest = last_error()->hint;
    if (*nearest->word)
        error_set_hint("Did you mean `%s%s`?%s%s", mark, nearest->word, *rest ? " " : "", rest);
}
