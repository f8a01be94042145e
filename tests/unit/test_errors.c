#include <criterion/criterion.h>

#include "runtime/base/error.h"
#include "runtime/base/json.h"
#include "runtime/base/scope.h"

Test(errors, the_table_gives_the_exit_status)
{
    static const int cases[][3] = {
        {ERR_USAGE, 2, 2},
        {ERR_INVALID_OPTION, 2, 125},
        {ERR_SPACE_NOT_FOUND, 1, 125},
        {ERR_COMMAND_TIMEOUT, 1, 124},
        {ERR_COMMAND_NOT_EXECUTABLE, 1, 126},
        {ERR_COMMAND_NOT_FOUND, 1, 127},
    };
    for (size_t i = 0; i < COUNT(cases); i++) {
        error_set((enum error_code)cases[i][0], "it failed");
        cr_expect_eq(error_status(false), cases[i][1], "%s", last_error()->code);
        cr_expect_eq(error_status(true), cases[i][2], "%s", last_error()->code);
    }
}

Test(errors, a_code_of_a_later_release_passes_through)
{
    json_auto_t *sent = json_pack("{ss ss s{ss si}}", "code", "not_invented_yet", "message", "no",
                                  "details", "hint", "wait", "line", 3);
    error_from_json(sent);
    json_auto_t *passed_on = error_to_json();
    cr_expect(json_equal(sent, passed_on));
    cr_expect_eq(error_status(false), 1);
    cr_expect_eq(error_status(true), 125);
}
