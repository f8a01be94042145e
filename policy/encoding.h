/* The two encodings that URLs, Basic credentials and certificates need. */
#pragma once

#include <stddef.h>

/* The byte that a whole "%XX" at `text` stands for, or -1. */
int percent_escape_at(const char *text, size_t available);

#define BASE64_SIZE(length) (((length) + 2) / 3 * 4 + 1)
void base64_encode(const void *data, size_t length, char *out);
/* Skips whatever is no digit of base64. */
unsigned char *base64_decode(const char *text, size_t span, size_t *length);

/* "Basic " and the base64 of "user:password". Free it with secret_free(). */
char *basic_credential(const char *user_and_password);

/* Wipes a string, then frees it. Takes NULL. */
void secret_free(char *secret);
