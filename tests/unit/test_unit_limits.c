/* The limits of a systemd unit that its cgroup's files do not show, asked of a made-up manager. */
#include <criterion/criterion.h>
#include <stdarg.h>

#include "runtime/sandbox/cgroup/systemd.c" // NOLINT(bugprone-suspicious-include)

static const char *limited; /* the one property that is set */
static bool is_set;         /* of the property that was asked for last */

static int get(void *bus, const char *service, const char *path, const char *interface,
               const char *method, void *error, void **reply, const char *types, ...)
{
    (void)bus, (void)service, (void)path, (void)interface, (void)method, (void)error;
    va_list arguments;
    va_start(arguments, types);
    (void)va_arg(arguments, const char *);
    is_set = text_equal(va_arg(arguments, const char *), limited);
    va_end(arguments);
    *reply = NULL;
    return 0;
}

static int read_value(void *message, const char *types, ...)
{
    (void)message;
    va_list arguments;
    va_start(arguments, types);
    void *value = va_arg(arguments, void *);
    va_end(arguments);
    if (*types == 't')
        *(uint64_t *)value = is_set ? 60 : UINT64_MAX;
    else if (*types == 's')
        *(const char **)value = is_set ? "closed" : "auto";
    return 1;
}

static int enter(void *message, char type, const char *contents)
{
    (void)message, (void)type, (void)contents;
    return 1;
}

static int at_end(void *message, int complete)
{
    (void)message, (void)complete;
    return !is_set;
}

Test(unit_limits, each_property_that_limits_is_named)
{
    static const char *const names[] = {
        "",
        "BPFProgram",
        "DeviceAllow",
        "DevicePolicy",
        "IPAddressDeny",
        "IPEgressFilterPath",
        "IPIngressFilterPath",
        "RestrictNetworkInterfaces",
        "RuntimeMaxUSec",
        "SocketBindDeny",
    };
    for (size_t i = 0; i < COUNT(names); i++) {
        struct unit_facts facts = {0};
        struct errand errand = {
            .facts = &facts,
            .sd = {.call = get, .read = read_value, .enter = enter, .at_end = at_end}};
        limited = names[i];
        cr_assert_eq(find_limit(&errand, "/unit", "Service"), 0);
        cr_expect_str_eq(facts.limit, limited);
    }
}
