/* A SOCKS5 client's side of the talk (RFC 1928, RFC 1929), with no I/O. */
#pragma once

#include "policy/name.h"

#define SOCKS_MESSAGE_SIZE 513

struct socks {
    enum {
        SOCKS_METHOD,
        SOCKS_LOGIN,
        SOCKS_REPLY,
    } awaited;
    struct target target;
    const char *userinfo; /* "user:password", or NULL */
    uint8_t in[SOCKS_MESSAGE_SIZE], out[SOCKS_MESSAGE_SIZE];
    size_t in_length, out_length; /* the caller sends `out` after each call, and wipes it */
};

/* `userinfo` must outlive the talk. */
void socks_begin(struct socks *socks, const struct target *target, const char *userinfo);

/* The most that may be read next, and at least 1. What follows the reply is the tunnel's. */
size_t socks_wanted(const struct socks *socks);

/* NULL while the talk goes on; "" for a tunnel; else the failure's name. */
const char *socks_take(struct socks *socks, const void *bytes, size_t length);
