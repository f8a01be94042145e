#include "runtime/base/sequence.h"

#include <string.h>

#define ESC 0x1b
#define CAN 0x18
#define SUB 0x1a
#define C1_OFFSET 0x40 /* from the byte after ESC to its 8-bit form */
#define MOST_VALUE 0x10ffff

static enum sequence_kind finish(struct sequence *sequence)
{
    enum sequence_kind kind = sequence->open;
    sequence->open = SEQUENCE_UNFINISHED;
    return kind;
}

static bool introduce(struct sequence *sequence, unsigned char byte)
{
    if (!byte || !strchr("[]P_^X", byte))
        return false;
    sequence->open = byte == '[' ? SEQUENCE_CSI : SEQUENCE_STRING;
    sequence->is_osc = byte == ']';
    sequence->after_escape = false;
    return true;
}

static bool introduce_c1(struct sequence *sequence, unsigned char byte)
{
    return sequence->from_terminal && byte >= 0x80 && introduce(sequence, byte - C1_OFFSET);
}

/* Counts the bytes of a UTF-8 character. True for one that continues it. */
static bool continues(struct sequence *sequence, unsigned char byte)
{
    if (sequence->missing && (byte & 0xc0) == 0x80) {
        sequence->missing--;
        return true;
    }
    sequence->missing = byte >= 0xf8 ? 0 : (byte >= 0xc0) + (byte >= 0xe0) + (byte >= 0xf0);
    return false;
}

static enum sequence_kind begin(struct sequence *sequence, unsigned char byte)
{
    sequence->text[0] = (char)byte;
    sequence->length = 1;
    sequence->open = byte == ESC ? SEQUENCE_ESCAPE : SEQUENCE_CHARACTER;
    return byte == ESC || sequence->missing || introduce_c1(sequence, byte) ? SEQUENCE_UNFINISHED
                                                                            : finish(sequence);
}

static enum sequence_kind add_to_escape(struct sequence *sequence, unsigned char byte)
{
    if ((sequence->length == 2 && introduce(sequence, byte)) || (byte >= ' ' && byte < '0'))
        return SEQUENCE_UNFINISHED;
    return finish(sequence);
}

static enum sequence_kind add_to_string(struct sequence *sequence, unsigned char byte, bool is_c1)
{
    bool after_escape = sequence->after_escape;
    sequence->after_escape = byte == ESC;
    if ((after_escape && byte == '\\') || (byte == '\a' && sequence->is_osc) ||
        (is_c1 && byte == '\\' + C1_OFFSET))
        return finish(sequence);
    if (sequence->from_terminal)
        return SEQUENCE_UNFINISHED;
    if (!after_escape || byte == ESC)
        return byte == CAN || byte == SUB ? finish(sequence) : SEQUENCE_UNFINISHED;
    begin(sequence, ESC);
    sequence->text[sequence->length++] = (char)byte;
    return add_to_escape(sequence, byte);
}

enum sequence_kind sequence_add(struct sequence *sequence, unsigned char byte)
{
    bool is_inside = continues(sequence, byte);
    bool is_c1 = !is_inside || sequence->previous == 0xc2;
    sequence->previous = byte;
    if (!sequence_is_open(sequence) || (sequence->open == SEQUENCE_CHARACTER && !is_inside) ||
        (sequence->open != SEQUENCE_STRING && byte == ESC))
        return begin(sequence, byte);
    if (sequence->length < sizeof sequence->text)
        sequence->text[sequence->length++] = (char)byte;
    switch (sequence->open) {
    case SEQUENCE_CHARACTER:
        return sequence->missing || (is_c1 && introduce_c1(sequence, byte)) ? SEQUENCE_UNFINISHED
                                                                            : finish(sequence);
    case SEQUENCE_ESCAPE:
        return add_to_escape(sequence, byte);
    case SEQUENCE_CSI:
        return byte >= '@' || byte == CAN || byte == SUB ? finish(sequence) : SEQUENCE_UNFINISHED;
    default:
        return add_to_string(sequence, byte, is_c1);
    }
}

bool sequence_read_csi(const struct sequence *sequence, struct csi *csi)
{
    const char *at = sequence->text + ((unsigned char)sequence->text[0] == '[' + C1_OFFSET ? 1 : 2),
               *last = sequence->text + sequence->length - 1;
    *csi = (struct csi){.count = 1, .final = *last};
    if (*at >= '<' && *at <= '?')
        csi->leader = *at++;
    for (; at < last && *at >= '0' && *at <= ';'; at++) {
        unsigned *value = &csi->values[csi->count - 1];
        if (*at <= '9' ? (*value = *value * 10 + (unsigned)(*at - '0')) > MOST_VALUE
                       : csi->count == CSI_MOST_VALUES)
            return false;
        if (*at > '9')
            csi->is_part[csi->count++] = *at == ':';
    }
    if (at < last && *at >= ' ' && *at < '0')
        csi->intermediate = *at++;
    return at == last && *last >= '@' && *last <= '~';
}
