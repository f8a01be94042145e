#include "policy/socks.h"

#include "policy/address.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define VERSION 5
#define LOGIN_VERSION 1
#define METHOD_NONE 0
#define METHOD_PASSWORD 2
#define COMMAND_CONNECT 1
#define TYPE_IPV4 1
#define TYPE_NAME 3
#define TYPE_IPV6 4
#define UNREADABLE "EPROXY_UNREADABLE"
#define NOT_LOGGED_IN "EPROXY_LOGIN"

/* By the reply's code. */
static const char *const outcomes[] = {
    "",          "EPROXY_FAILED", "EPROXY_DENIED", "ENETUNREACH", "EHOSTUNREACH", "ECONNREFUSED",
    "ETIMEDOUT",
};

static void put(struct socks *socks, const void *bytes, size_t length)
{
    memcpy(socks->out + socks->out_length, bytes, length);
    socks->out_length += length;
}

static void put_byte(struct socks *socks, size_t value)
{
    socks->out[socks->out_length++] = (uint8_t)value;
}

static void put_counted(struct socks *socks, const char *text, size_t length)
{
    put_byte(socks, length);
    put(socks, text, length);
}

void socks_begin(struct socks *socks, const struct target *target, const char *userinfo)
{
    *socks = (struct socks){.target = *target, .userinfo = userinfo};
    put_byte(socks, VERSION);
    put_counted(socks, (const char[]){METHOD_NONE, METHOD_PASSWORD}, userinfo ? 2 : 1);
}

static const char *log_in(struct socks *socks)
{
    const char *user = socks->userinfo, *colon = strchrnul(user, ':');
    const char *password = *colon ? colon + 1 : "";
    if (colon - user > UINT8_MAX || strlen(password) > UINT8_MAX)
        return NOT_LOGGED_IN;
    put_byte(socks, LOGIN_VERSION);
    put_counted(socks, user, (size_t)(colon - user));
    put_counted(socks, password, strlen(password));
    socks->awaited = SOCKS_LOGIN;
    return NULL;
}

static const char *ask_for_tunnel(struct socks *socks)
{
    const struct target *target = &socks->target;
    struct address address;
    put(socks, (const uint8_t[]){VERSION, COMMAND_CONNECT, 0}, 3);
    if (address_parse(target->host, &address)) {
        size_t length = address_is_ipv4(&address) ? 4 : 16;
        put_byte(socks, length == 4 ? TYPE_IPV4 : TYPE_IPV6);
        put(socks, address.bytes + sizeof address.bytes - length, length);
    } else {
        put_byte(socks, TYPE_NAME);
        put_counted(socks, target->host, strlen(target->host));
    }
    put_byte(socks, target->port >> 8);
    put_byte(socks, target->port);
    socks->awaited = SOCKS_REPLY;
    return NULL;
}

/* As far as the bytes so far tell. A refusal is whole at its code, since some servers stop there.
 */
static size_t message_length(const struct socks *socks)
{
    const uint8_t *in = socks->in;
    if (socks->awaited != SOCKS_REPLY || socks->in_length < 2 || in[0] != VERSION || in[1] != 0)
        return 2;
    if (socks->in_length < 5)
        return 5;
    return 6 + (in[3] == TYPE_IPV6 ? 16U : in[3] == TYPE_NAME ? 1U + in[4] : 4U);
}

size_t socks_wanted(const struct socks *socks)
{
    return message_length(socks) - socks->in_length;
}

const char *socks_take(struct socks *socks, const void *bytes, size_t length)
{
    const uint8_t *in = socks->in;
    socks->out_length = 0;
    memcpy(socks->in + socks->in_length, bytes, length);
    socks->in_length += length;
    if (socks_wanted(socks) > 0)
        return NULL;
    socks->in_length = 0;

    if (socks->awaited == SOCKS_LOGIN)
        return in[1] == 0 ? ask_for_tunnel(socks) : NOT_LOGGED_IN;
    if (in[0] != VERSION)
        return UNREADABLE;
    if (socks->awaited == SOCKS_METHOD && in[1] == METHOD_NONE)
        return ask_for_tunnel(socks);
    if (socks->awaited == SOCKS_METHOD)
        return in[1] == METHOD_PASSWORD && socks->userinfo ? log_in(socks) : NOT_LOGGED_IN;
    if (in[1] == 0 && in[3] != TYPE_IPV4 && in[3] != TYPE_IPV6 && in[3] != TYPE_NAME)
        return UNREADABLE;
    return in[1] < COUNT(outcomes) ? outcomes[in[1]] : "EPROXY_UNSUPPORTED";
}
