#include <criterion/criterion.h>
#include <stdio.h>

#include "policy/parent_proxy.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "tests/unit/random.h"

static struct address parsed(const char *text)
{
    struct address address;
    cr_assert(address_parse(text, &address), "%s", text);
    return address;
}

static void expect_class(const char *list, enum address_class class,
                         const struct interface_address *interfaces, size_t count)
{
    scoped_free char *copy = text_copy(list);
    for (char *rest = copy; rest;) {
        const char *text = strsep(&rest, " ");
        struct address address = parsed(text);
        cr_expect_eq(address_classify(&address, interfaces, count), class, "%s", text);
    }
}

Test(addresses, each_range_and_its_neighbours)
{
    expect_class("0.0.0.0 0.255.255.255 127.0.0.1 127.255.255.255 169.254.0.0 169.254.169.254 "
                 "192.0.0.0 192.0.0.255 224.0.0.0 239.255.255.255 240.0.0.0 255.255.255.255 "
                 "100.100.100.200 :: ::1 fe80:: febf:ffff::1 ff00:: ff02::1 fd00:ec2::254 "
                 "168.63.129.16 100.96.0.96 fd20:ce::254 fd00:c1::a9fe:a9fe fd00:42::42 "
                 "fd00:a9fe:a9fe::1 fd00:100::100:200 64:ff9b::168.63.129.16",
                 ADDRESS_FORBIDDEN, NULL, 0);
    expect_class("10.0.0.0 10.255.255.255 100.64.0.0 100.127.255.255 172.16.0.0 172.31.255.255 "
                 "192.168.0.0 192.168.255.255 198.18.0.0 198.19.255.255 fc00:: fdff::1 fec0::1 "
                 "feff::1 64:ff9b:1:: 64:ff9b:1:ffff::1 100.100.100.201 fd00:ec3:: "
                 "100.96.0.97 fd20:ce::255 fd00:c1::1 fd00:42::43 fd00:a9fe:a9fe::2",
                 ADDRESS_PRIVATE, NULL, 0);
    expect_class("1.0.0.0 9.255.255.255 11.0.0.0 100.63.255.255 100.128.0.0 126.255.255.255 "
                 "128.0.0.0 169.253.255.255 169.255.0.0 172.15.255.255 172.32.0.0 192.0.1.0 "
                 "192.167.255.255 192.169.0.0 198.17.255.255 198.20.0.0 223.255.255.255 "
                 "2001:db8::1 fbff::1 fe00::1 64:ff9b::203.0.113.1 2002:cb00:7101:: 168.63.129.17",
                 ADDRESS_PUBLIC, NULL, 0);
}

Test(addresses, the_hosts_own_and_attached_ones)
{
    struct interface_address interfaces[] = {{.own = parsed("198.51.100.2")},
                                             {.own = parsed("2001:db8:ffff::2")},
                                             {.own = parsed("10.1.1.1")}};
    cr_assert(prefix_parse("198.51.100.2/27", &interfaces[0].attached));
    cr_assert(prefix_parse("2001:db8:ffff::2/64", &interfaces[1].attached));
    cr_assert(prefix_parse("10.1.1.1", &interfaces[2].attached));
    expect_class("198.51.100.2 2001:db8:ffff::2 10.1.1.1 64:ff9b::198.51.100.2", ADDRESS_FORBIDDEN,
                 interfaces, 3);
    expect_class("198.51.100.31 2001:db8:ffff::7 2002:c633:6407::1", ADDRESS_PRIVATE, interfaces,
                 3);
    expect_class("198.51.100.32 2001:db8:ffff:1::7", ADDRESS_PUBLIC, interfaces, 3);
}

Test(addresses, an_embedded_address_is_judged_as_itself)
{
    struct random random = random_seeded(2);
    size_t seen[ADDRESS_FORBIDDEN + 1] = {0};
    for (int i = 0; i < 20000; i++) {
        uint8_t b[4];
        random_bytes(&random, b, sizeof b);
        char four[16], six[4][64];
        sprintf(four, "%u.%u.%u.%u", b[0], b[1], b[2], b[3]);
        sprintf(six[0], "::ffff:%s", four);
        sprintf(six[1], "::%s", four);
        sprintf(six[2], "64:ff9b::%s", four);
        sprintf(six[3], "2002:%02x%02x:%02x%02x::%zx", b[0], b[1], b[2], b[3],
                random_below(&random, 65536));
        struct address address = parsed(four);
        enum address_class class = address_classify(&address, NULL, 0);
        seen[class]++;
        for (size_t form = 0; form < COUNT(six); form++)
            expect_class(six[form], class, NULL, 0);
    }
    cr_expect(seen[ADDRESS_PUBLIC] && seen[ADDRESS_PRIVATE] && seen[ADDRESS_FORBIDDEN]);
}

Test(addresses, what_is_checked_is_what_is_dialled)
{
    struct random random = random_seeded(3);
    for (int i = 0; i < 2000; i++) {
        struct address address = parsed("0.0.0.0"), back;
        random_bytes(&random, address.bytes + (i % 2 ? 12 : 0), i % 2 ? 4 : 16);
        struct sockaddr_storage socket;
        address_to_socket(&address, 443, &socket);
        cr_assert_eq(socket.ss_family, i % 2 ? AF_INET : AF_INET6);
        cr_assert(address_from_socket((struct sockaddr *)&socket, &back));
        cr_assert_arr_eq(&back, &address, sizeof address);
    }
}

Test(addresses, no_proxy)
{
    static const struct {
        const char *no_proxy;
        bool bypassed;
    } cases[] = {
        {"", false},
        {"*", true},
        {"a.org, Example.org", true},
        {".example.org", true},
        {"*.example.org", true},
        {"git.example.org:443", true},
        {"git.example.org:22", false},
        {"ample.org,,.", false},
        {"203.0.113.0/24", true},
        {"203.0.114.0/24,::1", false},
    };
    struct target target = {"git.example.org", 443};
    struct address address = parsed("203.0.113.10"), loopback = parsed("127.0.0.1");
    for (size_t i = 0; i < COUNT(cases); i++)
        cr_expect_eq(parent_proxy_bypassed(cases[i].no_proxy, &target, &address), cases[i].bypassed,
                     "%s", cases[i].no_proxy);
    cr_expect(parent_proxy_bypassed(NULL, &target, &loopback));
    cr_expect_not(parent_proxy_bypassed("0.0.0.0/0", &target, NULL));
}
