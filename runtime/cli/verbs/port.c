#include "policy/units.h"
#include "runtime/cli/options/verb.h"
#include "runtime/cli/output.h"
#include "runtime/client/space/describe.h"

static int show_ports(struct space *space, const struct args *args)
{
    uint64_t wanted = 0;
    if (args->words[1] && parse_port(args->words[1], &wanted) < 0)
        return -1;
    json_auto_t *ports = space_ports(space, wanted);
    if (!ports || args->json)
        return print_if_json(true, json_incref(ports));
    for (size_t i = 0; i < json_array_size(ports); i++) {
        const json_t *each = json_array_get(ports, i);
        if (!wanted)
            printf("%lld/tcp -> ", number_in(each, "port"));
        printf("127.0.0.1:%lld\n", number_in(each, "hostPort"));
    }
    return 0;
}

const struct verb verb_port = {
    .name = "port",
    .group = GROUP_INSIDE,
    .operands = "SPACE [PORT]",
    .summary = "Show where the ports that -p published are on the host",
    .example = "spacerun port web 3000/tcp",
    .min_words = 1,
    .max_words = 2,
    .on_space = show_ports,
};
