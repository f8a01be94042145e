/* A socket with a buffer each way. It reads by itself until `in` is full, which is back-pressure.
 */
#pragma once

#include "gatekeeper/io/buffer.h"
#include "gatekeeper/io/socket.h"
#include "gatekeeper/io/transport.h"

/* A stream stops reading at this much input; its user stops adding at this much output. */
#define STREAM_BUFFER_SIZE 65536

struct stream {
    struct buffer in, out;
    bool ended;                 /* no more input will come */
    int read_error, send_error; /* after a send error, output is thrown away */
    void (*changed)(void *owner);
    void *owner;

    int socket;
    struct transport *transport;
    struct event readable, writable, next_turn;
    short read_waits_for, send_waits_for; /* the second is 0 unless a send is blocked */
    size_t read_size;
    bool transport_has_more;
};

/* Takes over the socket, and the transport if there is one. Set `changed` and `owner` next. */
void stream_open(struct stream *stream, struct event_base *base, int socket,
                 struct transport *transport);

/* Reads once, without waiting to be told that there is something. */
void stream_read(struct stream *stream);

/* To be called after taking input or adding output. True when some output has gone. */
bool stream_update(struct stream *stream);

static inline bool stream_has_room(const struct stream *stream)
{
    return buffer_length(&stream->out) < STREAM_BUFFER_SIZE;
}

/* Moves input to the other's output while that has room, and updates both. */
void stream_carry(struct stream *from, struct stream *to);

static inline bool stream_has_passed_on(const struct stream *from, const struct stream *to)
{
    return from->ended && buffer_length(&from->in) + buffer_length(&to->out) == 0;
}

/* Frees all but the socket, and gives that. */
int stream_detach(struct stream *stream);
