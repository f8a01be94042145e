/*
 * Each direction is a flow: source socket -> pipe -> sink socket. A flow reads only when it holds
 * nothing, so a slow sink stops its source and an end of file passes only after the last byte.
 * When a socket dies, the flow into it is over; the flow out of it still delivers what had arrived.
 */
#include "gatekeeper/io/splice.h"

#include <fcntl.h>
#include <sys/socket.h>

#include "gatekeeper/io/pipes.h"
#include "gatekeeper/io/socket.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define COPY_SIZE 4096
#define BULK_SIZE 32768 /* a read this large means that more is coming */

struct side {
    int socket;
    int error;
};

struct flow {
    struct splice *splice;
    struct side *source, *sink;
    struct event readable, writable;
    struct buffer copied; /* goes out before what is in the pipe */
    struct pipe pipe;
    size_t piped;
    bool bulk, inspecting, over;
};

struct splice {
    struct side client, upstream;
    struct flow up, down;
    struct event silence;
    struct splice_setup setup;
    bool refused;
};

static size_t splice_count;

static bool holds_bytes(const struct flow *flow)
{
    return flow->piped > 0 || (!flow->inspecting && buffer_length(&flow->copied) > 0);
}

static void stop_flow(struct flow *flow)
{
    flow->over = true;
    flow->piped = 0;
    event_del(&flow->readable);
    event_del(&flow->writable);
    buffer_free(&flow->copied);
    pipe_discard(&flow->pipe);
}

static void note_death(struct side *side, int error)
{
    if (!side->error)
        side->error = error;
}

static void inspect(struct flow *flow)
{
    const struct splice_setup *setup = &flow->splice->setup;
    enum inspection verdict =
        setup->inspect(setup->context, buffer_bytes(&flow->copied), buffer_length(&flow->copied));
    flow->inspecting = verdict != INSPECTION_PASSED;
    flow->splice->refused = verdict == INSPECTION_REFUSED;
}

static ssize_t read_by_copy(struct flow *flow)
{
    char bytes[COPY_SIZE];
    ssize_t got = recv(flow->source->socket, bytes, sizeof bytes, 0);
    if (got > 0) {
        buffer_add(&flow->copied, bytes, (size_t)got);
        if (flow->inspecting)
            inspect(flow);
    }
    return got;
}

static ssize_t read_some(struct flow *flow)
{
    if (flow->inspecting || pipe_borrow(&flow->pipe, flow->bulk) < 0)
        return read_by_copy(flow);
    ssize_t got = splice(flow->source->socket, NULL, flow->pipe.ends[1], NULL, LARGE_PIPE_SIZE,
                         SPLICE_F_NONBLOCK);
    if (got > 0) {
        flow->piped = (size_t)got;
        flow->bulk = got >= BULK_SIZE;
        return got;
    }
    pipe_return(&flow->pipe);
    /*
     * splice() stops for good at TCP's urgent mark, with EAGAIN or a false end of file, while the
     * socket stays readable. One MSG_OOB byte would spin the loop. recv() steps over the mark.
     */
    return got == 0 || errno == EAGAIN ? read_by_copy(flow) : -1;
}

static void fill(struct flow *flow)
{
    ssize_t got = read_some(flow);
    if (got > 0 || (got < 0 && errno == EAGAIN))
        return;
    if (got < 0)
        note_death(flow->source, errno);
    else if (!flow->source->error)
        shutdown(flow->sink->socket, SHUT_WR);
    stop_flow(flow);
}

static ssize_t write_some(struct flow *flow)
{
    struct buffer *copied = &flow->copied;
    ssize_t sent;
    if (buffer_length(copied) > 0) {
        sent = send(flow->sink->socket, buffer_bytes(copied), buffer_length(copied), MSG_NOSIGNAL);
        if (sent > 0)
            buffer_drop(copied, (size_t)sent);
        if (buffer_length(copied) == 0)
            buffer_free(copied);
        return sent;
    }
    sent =
        splice(flow->pipe.ends[0], NULL, flow->sink->socket, NULL, flow->piped, SPLICE_F_NONBLOCK);
    if (sent > 0 && (flow->piped -= (size_t)sent) == 0)
        pipe_return(&flow->pipe);
    return sent;
}

static void flush(struct flow *flow)
{
    if (holds_bytes(flow) && write_some(flow) < 0 && errno != EAGAIN) {
        note_death(flow->sink, errno);
        stop_flow(flow);
    }
    if (!flow->over) {
        event_watch(&flow->readable, !holds_bytes(flow));
        event_watch(&flow->writable, holds_bytes(flow));
    }
}

static void stop(struct splice *splice)
{
    stop_flow(&splice->up);
    stop_flow(&splice->down);
    event_del(&splice->silence);
    fd_close(&splice->upstream.socket);
    if (--splice_count == 0)
        pipes_close_spares();
}

static void finish(struct splice *splice)
{
    struct splice_setup setup = splice->setup;
    struct splice_outcome outcome = {splice->upstream.error, splice->refused};
    stop(splice);
    if (splice->upstream.error && !splice->client.error)
        socket_linger(event_get_base(&splice->silence), &splice->client.socket);
    fd_close(&splice->client.socket);
    free(splice);
    if (setup.done)
        setup.done(setup.context, outcome);
}

static bool is_finished(const struct splice *splice)
{
    const struct flow *up = &splice->up, *down = &splice->down;
    return splice->refused || (up->over && (down->over || up->source->error)) ||
           (down->over && down->source->error);
}

static int64_t allowed_silence(const struct splice *splice)
{
    bool half_closed = splice->up.over || splice->down.over;
    return half_closed && splice->setup.half_closed_ms ? splice->setup.half_closed_ms
                                                       : splice->setup.silence_ms;
}

static void move(int unused, short what, void *argument)
{
    (void)unused;
    struct flow *flow = argument;
    if (what & EV_READ)
        fill(flow);
    flush(flow);
    if (is_finished(flow->splice))
        finish(flow->splice);
    else
        timer_restart(&flow->splice->silence, allowed_silence(flow->splice));
}

static void time_out(int unused, short what, void *splice)
{
    (void)unused, (void)what;
    finish(splice);
}

static void init_flow(struct event_base *base, struct flow *flow, struct splice *splice,
                      struct side *source, struct side *sink, struct buffer first)
{
    *flow = (struct flow){
        .splice = splice, .source = source, .sink = sink, .copied = first, .pipe = NO_PIPE};
    event_assign(&flow->readable, base, source->socket, EV_READ | EV_PERSIST, move, flow);
    event_assign(&flow->writable, base, sink->socket, EV_WRITE | EV_PERSIST, move, flow);
}

struct splice *splice_start(struct event_base *base, const struct splice_setup *setup)
{
    struct splice *splice = allocate(1, sizeof *splice);
    splice_count++;
    splice->setup = *setup;
    splice->client.socket = setup->client;
    splice->upstream.socket = setup->upstream;
    init_flow(base, &splice->up, splice, &splice->client, &splice->upstream, setup->to_upstream);
    init_flow(base, &splice->down, splice, &splice->upstream, &splice->client, setup->to_client);
    evtimer_assign(&splice->silence, base, time_out, splice);
    timer_restart(&splice->silence, setup->silence_ms);

    if (setup->inspect)
        inspect(&splice->up);
    flush(&splice->down);
    /* After a refusal nothing more is read, or a second hello could overturn it. */
    if (!splice->refused)
        flush(&splice->up);
    if (is_finished(splice))
        event_active(&splice->silence, EV_TIMEOUT, 0);
    return splice;
}

void splice_cut(struct splice *splice)
{
    stop(splice);
    socket_reset(&splice->client.socket);
    free(splice);
}
