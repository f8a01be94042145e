#include "netns/inspect.h"

#include <arpa/inet.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/socket.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define ANSWER_SIZE 32768 /* the most that the kernel puts in one part of a dump */
#define DUMP_TRIES 4
#define MAX_LINES 256

/* Names come from whoever changed the namespace, so only printable ASCII is kept. */
__attribute__((format(printf, 1, 0))) static json_t *printable(const char *format,
                                                               va_list arguments)
{
    char text[2 * LINE_SIZE];
    vsnprintf(text, sizeof text, format, arguments);
    for (char *at = text; *at; at++)
        if (*at < ' ' || *at > '~')
            *at = '?';
    return json_string_nocheck(text);
}

void report(json_t *findings, const char *check, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_t *message = printable(format, arguments);
    va_end(arguments);
    json_array_append_new(findings, json_pack("{ss so}", "check", check, "message", message));
}

void line_add(char line[LINE_SIZE], const char *format, ...)
{
    size_t used = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + used, LINE_SIZE - used, format, arguments);
    va_end(arguments);
}

void line_add_address(char line[LINE_SIZE], int family, const struct nlattr *address)
{
    char text[INET6_ADDRSTRLEN];
    if (!address)
        line_add(line, "default");
    else if (inet_ntop(family, mnl_attr_get_payload(address), text, sizeof text))
        line_add(line, "%s", text);
    else
        line_add(line, "(family %d)", family);
}

const char *dotted(char buffer[16], uint32_t address)
{
    text_put(buffer, 16, "%u.%u.%u.%u", address >> 24, address >> 16 & 255, address >> 8 & 255,
             address & 255);
    return buffer;
}

static const struct nlattr *find_attribute(const void *start, const void *end, int type)
{
    for (const struct nlattr *at = start;
         mnl_attr_ok(at, (int)((const char *)end - (const char *)at)); at = mnl_attr_next(at))
        if (mnl_attr_get_type(at) == type)
            return at;
    return NULL;
}

const struct nlattr *attribute_of(const struct nlmsghdr *message, size_t header_size, int type)
{
    return find_attribute(mnl_nlmsg_get_payload_offset(message, header_size),
                          mnl_nlmsg_get_payload_tail(message), type);
}

const struct nlattr *attribute_in(const struct nlattr *nest, int type)
{
    return nest ? find_attribute(mnl_attr_get_payload(nest), mnl_attr_next(nest), type) : NULL;
}

uint32_t attribute_number(const struct nlattr *attribute)
{
    return attribute && mnl_attr_get_payload_len(attribute) == 4 ? mnl_attr_get_u32(attribute) : 0;
}

const char *attribute_text(const struct nlattr *attribute)
{
    bool ends = attribute && mnl_attr_validate(attribute, MNL_TYPE_NUL_STRING) == 0;
    return ends ? mnl_attr_get_str(attribute) : "";
}

/* The kernel answers within the calls, so the socket is empty only when nothing more will come. */
int netlink_ask(int fd, struct nlmsghdr *request, mnl_cb_t visit, void *context)
{
    _Alignas(struct nlmsghdr) char answer[ANSWER_SIZE];
    while (recv(fd, answer, sizeof answer, MSG_DONTWAIT) > 0)
        continue; /* an event, or the rest of a dump that was given up */

    struct sockaddr_nl kernel = {.nl_family = AF_NETLINK};
    if (sendto(fd, request, request->nlmsg_len, 0, (struct sockaddr *)&kernel, sizeof kernel) < 0)
        return -1;
    int state = MNL_CB_OK;
    while (state == MNL_CB_OK) {
        ssize_t length = recv(fd, answer, sizeof answer, MSG_DONTWAIT | MSG_TRUNC);
        if (length > (ssize_t)sizeof answer)
            errno = EMSGSIZE;
        if (length < 0 || length > (ssize_t)sizeof answer)
            return -1;
        state = mnl_cb_run(answer, (size_t)length, 0, 0, visit, context);
    }
    return state == MNL_CB_STOP ? 0 : -1;
}

struct facts facts_start(const char *check, const char *noun, json_t *findings)
{
    return (struct facts){check,        noun,         json_array(),
                          json_array(), json_array(), .findings = findings};
}

void facts_expect(struct facts *facts, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(facts->expected, printable(format, arguments));
    va_end(arguments);
}

void facts_tolerate(struct facts *facts, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    json_array_append_new(facts->optional, printable(format, arguments));
    va_end(arguments);
}

/* Removes the line, and gives the place that it had, or -1. */
static int strike(json_t *lines, const json_t *line)
{
    for (size_t i = 0; i < json_array_size(lines); i++)
        if (json_equal(json_array_get(lines, i), line))
            return json_array_remove(lines, i) == 0 ? (int)i : -1;
    return -1;
}

struct dump {
    describe_fn *describe;
    json_t *lines;
    bool merges_repeats;
};

static int collect(const struct nlmsghdr *message, void *context)
{
    struct dump *dump = context;
    char text[LINE_SIZE] = "";
    dump->describe(message, text);
    if (!text[0])
        return MNL_CB_OK;
    json_auto_t *line = json_string_nocheck(text);
    if (dump->merges_repeats)
        strike(dump->lines, line);
    if (json_array_size(dump->lines) == MAX_LINES || json_array_append(dump->lines, line) < 0) {
        errno = E2BIG;
        return MNL_CB_ERROR;
    }
    return MNL_CB_OK;
}

/* libmnl gives EINTR for a dump during which the objects changed. */
static int read_lines(int fd, struct nlmsghdr *request, struct dump *dump)
{
    for (int tries = 1; netlink_ask(fd, request, collect, dump) < 0; tries++) {
        if (errno != EINTR || tries == DUMP_TRIES)
            return -1;
        json_array_clear(dump->lines);
    }
    return 0;
}

void facts_read(struct facts *facts, int fd, uint16_t type, const void *header, size_t header_size,
                describe_fn *describe)
{
    _Alignas(struct nlmsghdr) char buffer[64];
    struct nlmsghdr *request = mnl_nlmsg_put_header(buffer);
    request->nlmsg_type = type;
    request->nlmsg_flags = NLM_F_REQUEST | NLM_F_DUMP;
    void *selection = mnl_nlmsg_put_extra_header(request, header_size);
    if (header)
        memcpy(selection, header, header_size);

    json_auto_t *lines = json_array();
    int result = read_lines(fd, request, &(struct dump){describe, lines, facts->merges_repeats});
    if (result < 0 && errno == EOPNOTSUPP && facts->may_be_unsupported)
        return;
    if (result < 0 || json_array_extend(facts->seen, lines) < 0) {
        facts->unreadable = true;
        report(facts->findings, facts->check, "cannot read each %s: %s", facts->noun,
               strerror(errno));
    }
}

static void report_differences(struct facts *facts)
{
    size_t i;
    json_t *line;
    bool in_order = true;
    json_array_foreach (facts->seen, i, line) {
        int place = strike(facts->expected, line);
        in_order = in_order && place <= 0;
        if (place < 0 && strike(facts->optional, line) < 0)
            report(facts->findings, facts->check, "unexpected %s: %s", facts->noun,
                   json_string_value(line));
    }
    json_array_foreach (facts->expected, i, line)
        report(facts->findings, facts->check, "missing %s: %s", facts->noun,
               json_string_value(line));
    if (facts->ordered && !in_order && json_array_size(facts->expected) == 0)
        report(facts->findings, facts->check, "a %s is out of order", facts->noun);
}

void facts_judge(struct facts *facts)
{
    if (!facts->unreadable)
        report_differences(facts);
    json_decref(facts->expected);
    json_decref(facts->optional);
    json_decref(facts->seen);
}

void facts_compare(struct facts *facts, int fd, uint16_t type, size_t header_size,
                   describe_fn *describe)
{
    facts_read(facts, fd, type, NULL, header_size, describe);
    facts_judge(facts);
}
