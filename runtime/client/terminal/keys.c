#include "runtime/client/terminal/keys.h"

#include "runtime/base/clock.h"

#define STRING_PAUSE_MS 1000
#define CONTROL 4
#define LOCKS (64 | 128)
#define RELEASE 3

void keys_arrive(struct keys *keys)
{
    int64_t now = monotonic_ms();
    if (now - keys->last_input > STRING_PAUSE_MS)
        *keys = (struct keys)KEYS_INIT;
    keys->last_input = now;
}

static int with_control(unsigned code, unsigned modifiers)
{
    bool has_form = code >= '[' && code <= 'z';
    return has_form && ((modifiers - 1) & ~(unsigned)LOCKS) == CONTROL ? (int)code & 0x1f : -1;
}

/* CSI code:shifted:base ; modifiers:event u, where `base` is the key on an English keyboard. */
static void read_kitty_key(const struct csi *csi, struct key *key)
{
    size_t at = 1;
    while (at < csi->count && csi->is_part[at])
        at++;
    if (at > 3)
        return;
    unsigned code = at == 3 && csi->values[0] > 0x7f ? csi->values[2] : csi->values[0];
    key->character = with_control(code, csi->values[at] ?: 1);
    key->is_release = csi->is_part[at + 1] && csi->values[at + 1] == RELEASE;
}

struct key keys_add(struct keys *keys, unsigned char byte)
{
    struct key key = {.kind = sequence_add(&keys->sequence, byte), .character = -1};
    struct csi csi;
    if (key.kind == SEQUENCE_CHARACTER && keys->sequence.length == 1)
        key.character = byte;
    /* Esc and then the escape key, in quick succession. */
    if (key.kind == SEQUENCE_ESCAPE && keys->sequence.length == 2 && byte == ESCAPE_KEY)
        key.character = byte;
    if (key.kind == SEQUENCE_CSI && sequence_read_csi(&keys->sequence, &csi) && !csi.leader) {
        if (csi.final == 'u')
            read_kitty_key(&csi, &key);
        else if (csi.final == '~' && csi.values[0] == 27)
            key.character = with_control(csi.values[2], csi.values[1]);
        else if (csi.final == '~' && (csi.values[0] == 200 || csi.values[0] == 201))
            keys->in_paste = csi.values[0] == 200;
    }
    if (keys->in_paste)
        key.character = -1;
    return key;
}
