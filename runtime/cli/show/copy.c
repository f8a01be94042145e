#include "runtime/cli/show/copy.h"

#include "runtime/cli/output.h"

int show_copy(const struct copy_plan *plan, copy_far_end far_end, void *context, bool as_json)
{
    struct copy_totals totals = {0};
    if (copy_run(plan, far_end, context, &totals) < 0)
        return -1;
    if (as_json)
        return print_json(json_pack("{sIsIsI}", "files", (json_int_t)totals.files, "bytes",
                                    (json_int_t)totals.bytes, "skipped",
                                    (json_int_t)totals.skipped));
    if (totals.skipped > 1)
        notice("left out %ju entries in all", (uintmax_t)totals.skipped);
    return 0;
}
