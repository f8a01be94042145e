#include "gatekeeper/io/stream.h"

#include <sys/socket.h>

#include "runtime/base/scope.h"

#define FIRST_READ_SIZE 4096

static bool wants_input(const struct stream *stream)
{
    return !stream->ended && buffer_length(&stream->in) < STREAM_BUFFER_SIZE;
}

static ssize_t read_once(struct stream *stream, size_t length)
{
    struct transport *transport = stream->transport;
    char *room = buffer_reserve(&stream->in, length);
    ssize_t got = transport ? transport->read(transport, room, length)
                            : recv(stream->socket, room, length, 0);
    bool blocked = got < 0 && errno == EAGAIN;
    stream->read_waits_for = (short)(blocked && transport ? transport->waits_for : EV_READ);
    if (got > 0) {
        stream->in.end += (size_t)got;
    } else if (!blocked) {
        stream->ended = true;
        stream->read_error = got < 0 ? errno : 0;
    }
    stream->transport_has_more = got > 0 && transport && transport->pending(transport);
    return got;
}

void stream_read(struct stream *stream)
{
    while (wants_input(stream)) {
        size_t room = STREAM_BUFFER_SIZE - buffer_length(&stream->in);
        ssize_t got = read_once(stream, room < stream->read_size ? room : stream->read_size);
        /* Most connections carry little, so a buffer grows only when a read has filled it. */
        if (got == (ssize_t)stream->read_size && stream->read_size < STREAM_BUFFER_SIZE)
            stream->read_size *= 4;
        if (!stream->transport_has_more)
            return;
    }
}

static bool send_output(struct stream *stream)
{
    struct transport *transport = stream->transport;
    struct buffer *out = &stream->out;
    size_t before = buffer_length(out);
    while (buffer_length(out) > 0 && !stream->send_error && !stream->send_waits_for) {
        const char *bytes = buffer_bytes(out);
        ssize_t sent = transport ? transport->write(transport, bytes, buffer_length(out))
                                 : send(stream->socket, bytes, buffer_length(out), MSG_NOSIGNAL);
        if (sent >= 0) {
            buffer_drop(out, (size_t)sent);
            /* A TLS handshake inside a write can read ahead. */
            stream->transport_has_more = transport && transport->pending(transport);
        } else if (errno == EAGAIN) {
            stream->send_waits_for = (short)(transport ? transport->waits_for : EV_WRITE);
        } else {
            stream->send_error = errno;
            /* After a failed handshake the socket may never wake us. A read finds the error. */
            stream->transport_has_more = transport != NULL;
        }
    }
    if (stream->send_error)
        buffer_clear(out);
    return buffer_length(out) < before;
}

bool stream_update(struct stream *stream)
{
    bool sent = send_output(stream);
    int wanted = stream->send_waits_for | (wants_input(stream) ? stream->read_waits_for : 0);
    event_watch(&stream->readable, wanted & EV_READ);
    event_watch(&stream->writable, wanted & EV_WRITE);
    /* Not event_active(): that runs within this turn, and a fast download would never yield. */
    if (stream->transport_has_more && wants_input(stream))
        event_add(&stream->next_turn, &(struct timeval){0});
    return sent;
}

void stream_carry(struct stream *from, struct stream *to)
{
    do {
        if (stream_has_room(to)) {
            buffer_add(&to->out, buffer_bytes(&from->in), buffer_length(&from->in));
            buffer_clear(&from->in);
        }
    } while (stream_update(to) && buffer_length(&from->in) > 0);
    stream_update(from);
}

static void on_ready(int unused, short what, void *argument)
{
    (void)unused;
    struct stream *stream = argument;
    if (what & (stream->read_waits_for | EV_TIMEOUT))
        stream_read(stream);
    if (what & stream->send_waits_for)
        stream->send_waits_for = 0;
    stream->changed(stream->owner);
}

void stream_open(struct stream *stream, struct event_base *base, int socket,
                 struct transport *transport)
{
    *stream = (struct stream){.socket = socket,
                              .transport = transport,
                              .read_waits_for = EV_READ,
                              .read_size = FIRST_READ_SIZE};
    event_assign(&stream->readable, base, socket, EV_READ | EV_PERSIST, on_ready, stream);
    event_assign(&stream->writable, base, socket, EV_WRITE | EV_PERSIST, on_ready, stream);
    evtimer_assign(&stream->next_turn, base, on_ready, stream);
}

int stream_detach(struct stream *stream)
{
    event_del(&stream->readable);
    event_del(&stream->writable);
    event_del(&stream->next_turn);
    buffer_free(&stream->in);
    buffer_free(&stream->out);
    if (stream->transport)
        stream->transport->free(stream->transport);
    stream->transport = NULL;
    return fd_take(&stream->socket);
}
