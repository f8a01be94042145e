#include "runtime/cli/remote/wire.h"

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

void packet_free(struct packet *packet)
{
    free(packet->body);
}

static int read_exactly(int fd, void *into, size_t length)
{
    for (char *at = into; length > 0;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(fd, at, length));
        if (got <= 0)
            return -1;
        at += got;
        length -= (size_t)got;
    }
    return 0;
}

int packet_read(int fd, struct packet *packet)
{
    if (read_exactly(fd, &packet->head, sizeof packet->head) < 0 ||
        packet->head.length > WIRE_MAX_BODY)
        return -1;
    packet->body = reallocate(packet->body, packet->head.length, 1);
    return read_exactly(fd, packet->body, packet->head.length);
}

int packet_write(int fd, enum packet_type type, const void *body, size_t length)
{
    struct packet_head head = {type, (uint32_t)length};
    scoped_free char *whole = reallocate(NULL, sizeof head + length, 1);
    memcpy(mempcpy(whole, &head, sizeof head), body, length);
    return write_all(fd, whole, sizeof head + length);
}

int packet_write_json(int fd, enum packet_type type, const json_t *value)
{
    scoped_free char *text = json_dumps(value, JSON_COMPACT);
    return text ? packet_write(fd, type, text, strlen(text)) : -1;
}

json_t *packet_json(const struct packet *packet)
{
    return json_loadb(packet->body, packet->head.length, 0, NULL);
}

uint32_t packet_number(const struct packet *packet)
{
    uint32_t number = 0;
    if (packet->head.length == sizeof number)
        memcpy(&number, packet->body, sizeof number);
    return number;
}

json_t *wire_bytes(const char *text)
{
    scoped_free char *hex = allocate(strlen(text) + 1, 2);
    text_hex(text, strlen(text), hex);
    return json_string(hex);
}

char *wire_text(const json_t *bytes)
{
    const char *hex = json_string_value(bytes);
    size_t length = json_string_length(bytes) / 2;
    char *text = allocate(length + 1, 1);
    for (size_t i = 0; i < length; i++)
        text[i] = (char)strtoul((char[]){hex[2 * i], hex[2 * i + 1], '\0'}, NULL, 16);
    return text;
}
