#include "runtime/client/ports/forward.h"
#include "policy/units.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"

static const struct flag flags[] = {
    {"http", 0, NULL, false, "For a browser: serve as <id>.localhost, apart from your cookies"},
    {0},
};

static int parse_ports(const char *text, struct forward_options *options)
{
    const char *colon = strchr(text, ':');
    scoped_free char *host_text = text_format("%.*s", (int)strcspn(text, ":"), text);
    uint64_t host_port = 0, port;
    if ((colon && parse_count(host_text, 0, UINT16_MAX, &host_port) < 0) ||
        parse_port(colon ? colon + 1 : text, &port) < 0)
        return *last_error()->hint
                   ? -1
                   : fail(ERR_INVALID_OPTION,
                          "\"%s\" is not [HOSTPORT:]PORT, such as 5173 or 8080:80", text);
    options->host_port = colon ? (int)host_port : SAME_PORT;
    options->port = (int)port;
    return 0;
}

static int forward(struct space *space, const struct args *args)
{
    struct forward_options options = {.http = args_has(args, "http"),
                                      .announce = args->json ? print_url_as_json : print_url};
    return parse_ports(args->words[1], &options) < 0 ? -1 : forward_serve(space, &options);
}

const struct verb verb_forward = {
    .name = "forward",
    .group = GROUP_INSIDE,
    .operands = "SPACE [HOSTPORT:]PORT",
    .summary = "Serve a port of a space on 127.0.0.1",
    .example = "spacerun forward --http web 5173",
    .flags = {flags},
    .min_words = 2,
    .max_words = 2,
    .on_space = forward,
};
