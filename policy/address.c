#include "policy/address.h"

#include <arpa/inet.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define IPV4_AT 12
#define IPV4_BITS_BEFORE 96
// clang-format off
#define V4(a, b, c, d, bits) {{{[10] = 0xff, 0xff, a, b, c, d}}, IPV4_BITS_BEFORE + (bits)}
#define V6(bits, ...) {{{__VA_ARGS__}}, bits}
// clang-format on

static const struct prefix ipv4 = V4(0, 0, 0, 0, 0);

static const struct {
    struct prefix prefix;
    enum address_class class;
} ranges[] = {
    {V4(0, 0, 0, 0, 8), ADDRESS_FORBIDDEN}, /* which holds :: and ::1, as they embed it */
    {V4(10, 0, 0, 0, 8), ADDRESS_PRIVATE},
    {V4(100, 64, 0, 0, 10), ADDRESS_PRIVATE},
    {V4(127, 0, 0, 0, 8), ADDRESS_FORBIDDEN},
    {V4(169, 254, 0, 0, 16), ADDRESS_FORBIDDEN},
    {V4(172, 16, 0, 0, 12), ADDRESS_PRIVATE},
    {V4(192, 0, 0, 0, 24), ADDRESS_FORBIDDEN},
    {V4(192, 168, 0, 0, 16), ADDRESS_PRIVATE},
    {V4(198, 18, 0, 0, 15), ADDRESS_PRIVATE},
    {V4(224, 0, 0, 0, 4), ADDRESS_FORBIDDEN},
    {V4(240, 0, 0, 0, 4), ADDRESS_FORBIDDEN},
    {V6(7, 0xfc), ADDRESS_PRIVATE},
    {V6(10, 0xfe, 0x80), ADDRESS_FORBIDDEN},
    {V6(10, 0xfe, 0xc0), ADDRESS_PRIVATE}, /* site-local */
    {V6(8, 0xff), ADDRESS_FORBIDDEN},
    {V6(48, 0, 0x64, 0xff, 0x9b, 0, 1), ADDRESS_PRIVATE}, /* a site's own NAT64 */
    /* The metadata services that are not link-local. */
    {V4(100, 100, 100, 200, 32), ADDRESS_FORBIDDEN},                         /* Alibaba */
    {V6(128, 0xfd, 0, 1, 0, [12] = 1, 0, 2, 0), ADDRESS_FORBIDDEN},          /* Alibaba */
    {V4(100, 96, 0, 96, 32), ADDRESS_FORBIDDEN},                             /* Volcengine */
    {V4(168, 63, 129, 16, 32), ADDRESS_FORBIDDEN},                           /* Azure */
    {V6(32, 0xfd, 0, 0x0e, 0xc2), ADDRESS_FORBIDDEN},                        /* AWS */
    {V6(128, 0xfd, 0x20, 0, 0xce, [14] = 2, 0x54), ADDRESS_FORBIDDEN},       /* Google */
    {V6(112, 0xfd, 0, 0, 0xc1, [12] = 0xa9, 0xfe), ADDRESS_FORBIDDEN},       /* Oracle */
    {V6(128, 0xfd, 0, 0, 0x42, [15] = 0x42), ADDRESS_FORBIDDEN},             /* Scaleway */
    {V6(128, 0xfd, 0, 0xa9, 0xfe, 0xa9, 0xfe, [15] = 1), ADDRESS_FORBIDDEN}, /* Akamai */
};

/* IPv6 ranges whose packets a gateway turns into IPv4. */
static const struct {
    struct prefix prefix;
    size_t ipv4_at;
} embeddings[] = {
    {V6(96, 0), IPV4_AT},
    {V6(96, 0, 0x64, 0xff, 0x9b), IPV4_AT},
    {V6(16, 0x20, 0x02), 2},
};

bool prefix_holds(const struct prefix *prefix, const struct address *address)
{
    size_t whole = prefix->bits / 8;
    unsigned rest = prefix->bits % 8;
    return memcmp(prefix->address.bytes, address->bytes, whole) == 0 &&
           (rest == 0 || (prefix->address.bytes[whole] ^ address->bytes[whole]) >> (8 - rest) == 0);
}

static struct address from_ipv4(const void *four_bytes)
{
    struct address address = ipv4.address;
    memcpy(address.bytes + IPV4_AT, four_bytes, 4);
    return address;
}

static enum address_class stricter(enum address_class a, enum address_class b)
{
    return a > b ? a : b;
}

static enum address_class classify_as_written(const struct address *address,
                                              const struct interface_address *interfaces,
                                              size_t count)
{
    enum address_class class = ADDRESS_PUBLIC;
    for (size_t i = 0; i < COUNT(ranges); i++)
        if (prefix_holds(&ranges[i].prefix, address))
            class = stricter(class, ranges[i].class);
    for (size_t i = 0; i < count; i++) {
        if (memcmp(&interfaces[i].own, address, sizeof *address) == 0)
            return ADDRESS_FORBIDDEN;
        if (prefix_holds(&interfaces[i].attached, address))
            class = stricter(class, ADDRESS_PRIVATE);
    }
    return class;
}

enum address_class address_classify(const struct address *address,
                                    const struct interface_address *interfaces, size_t count)
{
    enum address_class class = classify_as_written(address, interfaces, count);
    for (size_t i = 0; i < COUNT(embeddings); i++) {
        if (!prefix_holds(&embeddings[i].prefix, address))
            continue;
        struct address inner = from_ipv4(address->bytes + embeddings[i].ipv4_at);
        class = stricter(class, classify_as_written(&inner, interfaces, count));
    }
    return class;
}

bool address_parse(const char *text, struct address *address)
{
    *address = ipv4.address;
    return inet_pton(AF_INET, text, address->bytes + IPV4_AT) == 1 ||
           inet_pton(AF_INET6, text, address->bytes) == 1;
}

bool prefix_parse(const char *text, struct prefix *prefix)
{
    char address[ADDRESS_TEXT_SIZE];
    const char *slash = strchrnul(text, '/');
    if (!text_put(address, sizeof address, "%.*s", (int)(slash - text), text) ||
        !address_parse(address, &prefix->address))
        return false;
    prefix->bits = 128;
    if (!*slash)
        return true;
    if (!text_made_of(slash + 1, DIGITS, 1, 3))
        return false;
    prefix->bits = (unsigned)strtoul(slash + 1, NULL, 10);
    prefix->bits += strchr(address, ':') ? 0 : IPV4_BITS_BEFORE;
    return prefix->bits <= 128;
}

bool address_is_ipv4(const struct address *address)
{
    return prefix_holds(&ipv4, address);
}

bool address_is_loopback(const struct address *address)
{
    static const struct prefix four = V4(127, 0, 0, 0, 8), six = V6(128, [15] = 1);
    return prefix_holds(&four, address) || prefix_holds(&six, address);
}

bool address_is_fake(const struct address *address)
{
    static const struct prefix pool = V4(198, 18, 0, 0, 15);
    return prefix_holds(&pool, address);
}

void address_to_host(const struct address *address, char out[ADDRESS_TEXT_SIZE])
{
    bool four = address_is_ipv4(address);
    inet_ntop(four ? AF_INET : AF_INET6, address->bytes + (four ? IPV4_AT : 0), out,
              ADDRESS_TEXT_SIZE);
}

void address_format(const struct address *address, char out[ADDRESS_TEXT_SIZE])
{
    char host[ADDRESS_TEXT_SIZE];
    address_to_host(address, host);
    text_put(out, ADDRESS_TEXT_SIZE, address_is_ipv4(address) ? "%s" : "[%s]", host);
}

bool address_from_socket(const struct sockaddr *from, struct address *address)
{
    if (!from || (from->sa_family != AF_INET && from->sa_family != AF_INET6))
        return false;
    if (from->sa_family == AF_INET)
        *address = from_ipv4(&((const struct sockaddr_in *)from)->sin_addr);
    else
        memcpy(address->bytes, &((const struct sockaddr_in6 *)from)->sin6_addr, 16);
    return true;
}

socklen_t address_to_socket(const struct address *address, uint16_t port,
                            struct sockaddr_storage *to)
{
    if (address_is_ipv4(address)) {
        struct sockaddr_in four = {.sin_family = AF_INET, .sin_port = htons(port)};
        memcpy(&four.sin_addr, address->bytes + IPV4_AT, 4);
        memcpy(to, &four, sizeof four);
        return sizeof four;
    }
    struct sockaddr_in6 six = {.sin6_family = AF_INET6, .sin6_port = htons(port)};
    memcpy(&six.sin6_addr, address->bytes, 16);
    memcpy(to, &six, sizeof six);
    return sizeof six;
}
