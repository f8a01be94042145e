/* The verifier, given sockets of the wrong network, and links with filters. No packet is sent. */
#include <arpa/inet.h>
#include <linux/netlink.h>

#include "netns/inspect.h"
#include "tests/unit/findings.h"

#define FIELD(name) offsetof(struct network, name)
#define GATE "10.1.2.1"

static const struct place {
    size_t field;
    int type, port; /* or a netlink protocol */
    const char *address, *finding;
} places[] = {
    {FIELD(gate_netfilter), SOCK_RAW, NETLINK_NETFILTER, NULL, "its netlink sockets describe"},
    {FIELD(gate_route), SOCK_RAW, NETLINK_ROUTE, NULL, "its netlink sockets describe"},
    {FIELD(space_route), SOCK_RAW, NETLINK_ROUTE, NULL, "the space's netlink socket describes"},
    {FIELD(listeners.control), SOCK_STREAM, 9099, "127.0.0.1", NULL},
    {FIELD(listeners.corridor), SOCK_STREAM, 3128, GATE, NULL},
    {FIELD(listeners.dns_tcp), SOCK_STREAM, 53, GATE, NULL},
    {FIELD(listeners.dns_udp), SOCK_DGRAM, 53, GATE, NULL},
    {FIELD(listeners.transparent), SOCK_STREAM, 3129, GATE, NULL},
    {FIELD(listeners.window), SOCK_STREAM, 8080, GATE, NULL},
};

struct misplaced {
    struct place place;
    bool elsewhere; /* in another network namespace */
};

static void open_at(struct network *network, const struct place *place)
{
    int fd = place->address ? socket(AF_INET, place->type, 0)
                            : socket(AF_NETLINK, place->type | SOCK_NONBLOCK, place->port);
    NEED(fd >= 0);
    *(int *)((char *)network + place->field) = fd;
    if (!place->address)
        return;
    struct sockaddr_in address = {.sin_family = AF_INET,
                                  .sin_port = htons((uint16_t)place->port),
                                  .sin_addr.s_addr = inet_addr(place->address)};
    NEED(setsockopt(fd, SOL_IP, IP_FREEBIND, &(int){1}, sizeof(int)) == 0);
    NEED(bind(fd, (struct sockaddr *)&address, sizeof address) == 0);
}

static void one_misplaced(const void *detail, json_t *findings)
{
    const struct misplaced *odd = detail;
    int own = open("/proc/self/ns/net", O_RDONLY | O_CLOEXEC);
    struct network network = {.id = "0102aaaaaaaa", .gate_namespace = own, .space_namespace = own};
    for (size_t i = 0; i < COUNT(places); i++)
        if (places[i].field != odd->place.field)
            open_at(&network, &places[i]);
    NEED(!odd->elsewhere || unshare(CLONE_NEWNET) == 0);
    open_at(&network, &odd->place);
    network_verify(&network, findings);
}

Test(verify_network, names_each_netlink_socket_of_another_namespace)
{
    for (const struct place *place = places; !place->address; place++) {
        scoped_free char *wanted = text_format("%s another namespace", place->finding);
        expect_findings(one_misplaced, &(struct misplaced){*place, false}, "network", "");
        expect_findings(one_misplaced, &(struct misplaced){*place, true}, "network", wanted);
    }
}

Test(verify_network, names_each_listener_that_is_out_of_place)
{
    for (const struct place *place = places; place < places + COUNT(places); place++) {
        if (!place->address)
            continue;
        scoped_free char *wanted =
            text_format("the listener for %s:%d is not at that address in the gatekeeper's network",
                        place->address, place->port);
        struct misplaced odd[] = {{*place, true}, {*place, false}, {*place, false}};
        odd[1].place.address = "0.0.0.0";
        odd[2].place.port = 7777;
        expect_findings(one_misplaced, &(struct misplaced){*place, false}, "listeners", "");
        for (size_t i = 0; i < COUNT(odd); i++)
            expect_findings(one_misplaced, &odd[i], "listeners", wanted);
    }
}

static void after_script(const void *script, json_t *findings)
{
    NEED(setenv("PATH", "/usr/sbin:/usr/bin:/sbin:/bin", 1) == 0);
    pid_t shell = fork();
    if (shell == 0)
        _exit(execlp("sh", "sh", "-ec", (const char *)script, NULL));
    int status;
    NEED(waitpid(shell, &status, 0) == shell && status == 0);
    struct side side = {.checks = {.rules = "", .neighbours = "", .queueing = "queueing"},
                        .socket = socket(AF_NETLINK, SOCK_RAW | SOCK_NONBLOCK, NETLINK_ROUTE),
                        .index = 77};
    verify_steering(&side, findings);
}

Test(verify_network, names_a_filter_at_each_hook_of_each_link)
{
    static const char *const links[][2] = {{"lo", "1"}, {"eth0", "77"}};
    static const char *const hooks[][4] = {{"root handle 1: htb", "parent 1:", "htb 1:", "1:0"},
                                           {"clsact", "ingress", "clsact ffff:", "ffff:fff2"},
                                           {"clsact", "egress", "clsact ffff:", "ffff:fff3"}};
    expect_findings(after_script, "ip link add eth0 index 77 type veth", "queueing", "");
    for (size_t i = 0; i < COUNT(links) * COUNT(hooks); i++) {
        const char *const *link = links[i / COUNT(hooks)], *const *hook = hooks[i % COUNT(hooks)];
        scoped_free char *script =
            text_format("ip link add eth0 index 77 type veth; tc qdisc add dev %s %s;"
                        "tc filter add dev %s %s protocol ip u32 match u32 0 0",
                        link[0], hook[0], link[0], hook[1]);
        scoped_free char *wanted =
            text_format("unexpected traffic control: qdisc %s on link %s; "
                        "unexpected traffic control: filter u32 under %s on link %s",
                        hook[2], link[1], hook[3], link[1]);
        expect_findings(after_script, script, "queueing", wanted);
    }
}
