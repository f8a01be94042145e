/* The verbs, and the flags that all of them take. */
#include "runtime/cli/options/verb.h"

#define VERB(name) extern const struct verb name;
#include "verb_list.h"
#undef VERB

const struct verb *const all_verbs[] = {
#define VERB(name) &(name),
#include "verb_list.h"
    NULL,
};

const char *const group_titles[GROUP_COUNT] = {
    [GROUP_DAILY] = "Every day",          [GROUP_SPACES] = "Spaces",
    [GROUP_INSIDE] = "Inside a space",    [GROUP_CODE] = "Code in and out",
    [GROUP_NETWORK] = "Network and keys", [GROUP_STORAGE] = "Images and disk",
    [GROUP_PROGRAMS] = "For programs",
};

const struct flag common_flags[] = {
    {"json", 0, NULL, false, "Print results and errors as JSON"},
    {"owner", 0, "OWNER", false,
     "Act on this owner's spaces (default: $SPACERUN_OWNER, or default)"},
    {"help", 'h', NULL, false, "Show this help"},
    {0},
};
