#include "gatekeeper/protocol.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

static bool terminated(const char text[GATE_HOST_SIZE])
{
    return memchr(text, '\0', GATE_HOST_SIZE) != NULL;
}

static bool id_valid(const union gate_request *body)
{
    return body->id.id != 0;
}

static bool open_valid(const union gate_request *body)
{
    const struct corridor_open *open = &body->open;
    return open->id != 0 && open->kind < TUNNEL_KIND_COUNT && open->port != 0 &&
           terminated(open->host);
}

static bool end_valid(const union gate_request *body)
{
    return body->end.id != 0 && body->end.ending < ENDING_COUNT;
}

static bool dial_valid(const union gate_request *body)
{
    return body->dial.id != 0 && body->dial.serial != 0;
}

static bool note_valid(const struct gate_note *note, enum note_kind first, enum note_kind last)
{
    bool from_both = note->kind <= NOTE_UNREADABLE_REQUEST;
    if (!from_both && (note->kind < first || note->kind > last))
        return false;
    if (note->count < 1 || note->count > NOTE_MAX_COUNT || !terminated(note->text))
        return false;
    return (note->kind != NOTE_FAILED && note->kind != NOTE_TLS_FAILED) ||
           text_made_of(note->text, LETTERS DIGITS "_", 1, GATE_CODE_SIZE - 1);
}

static bool corridor_note_valid(const union gate_request *body)
{
    return note_valid(&body->note, NOTE_MALFORMED, NOTE_NOT_A_NAME);
}

static bool window_note_valid(const union gate_request *body)
{
    return note_valid(&body->note, NOTE_NO_GRANT, NOTE_HTTP2);
}

/* All that a gate process may say. */
static const struct {
    enum gate_role from;
    enum gate_type type;
    size_t length;
    bool (*valid)(const union gate_request *body);
} requests[] = {
    {ROLE_CORRIDOR, CORRIDOR_OPEN, sizeof(struct corridor_open), open_valid},
    {ROLE_CORRIDOR, CORRIDOR_END, sizeof(struct corridor_end), end_valid},
    {ROLE_CORRIDOR, CORRIDOR_NOTE, sizeof(struct gate_note), corridor_note_valid},
    {ROLE_WINDOW, WINDOW_DIAL, sizeof(struct window_dial), dial_valid},
    {ROLE_WINDOW, WINDOW_END, sizeof(struct gate_id), id_valid},
    {ROLE_WINDOW, WINDOW_NOTE, sizeof(struct gate_note), window_note_valid},
    {ROLE_WINDOW, WINDOW_STALE, sizeof(struct gate_id), id_valid},
};

bool gate_request_valid(enum gate_role from, const struct message *message,
                        const union gate_request *body)
{
    for (size_t i = 0; i < COUNT(requests); i++)
        if (requests[i].from == from && requests[i].type == message->type)
            return message->length == requests[i].length && message->fd_count == 0 &&
                   requests[i].valid(body);
    return false;
}
