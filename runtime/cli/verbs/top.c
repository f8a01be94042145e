#include "runtime/cli/output.h"
#include "runtime/cli/storage.h"
#include "runtime/client/code/code.h"
#include "runtime/client/space/usage.h"

#define COMMAND_COLUMN 4

static json_t *row_of(const json_t *process)
{
    json_int_t seconds = number_in(process, "cpuMs") / 1000;
    return json_pack("[o o o o s]", json_sprintf("%lld", number_in(process, "pid")),
                     json_sprintf("%lld", number_in(process, "parent")),
                     json_sprintf("%lld:%02lld", seconds / 60, seconds % 60),
                     size_cell(number_in(process, "memoryBytes")), text_in(process, "command"));
}

static int top(struct space *space, const struct args *args)
{
    json_auto_t *processes = space_processes(space);
    if (!processes || args->json)
        return print_if_json(true, json_incref(processes));
    json_auto_t *rows = json_pack("[[sssss]]", "PID", "PPID", "TIME", "MEMORY", "COMMAND");
    for (size_t i = 0; i < json_array_size(processes); i++)
        json_array_append_new(rows, row_of(json_array_get(processes, i)));
    print_table_within(stdout, rows, caller_columns(), (unsigned[]){1U << COMMAND_COLUMN, 0});
    return 0;
}

const struct verb verb_top = {
    .name = "top",
    .group = GROUP_INSIDE,
    .operands = "SPACE",
    .summary = "List a running space's processes, by the numbers that they have inside",
    .example = "spacerun top fix-login",
    .min_words = 1,
    .max_words = 1,
    .on_space = top,
};
