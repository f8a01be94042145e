#include "runtime/untrusted/screen/modes.h"

#include <string.h>

#include "runtime/base/scope.h"

#define ORIGIN_MODE 6

/* TERMINAL_ASIDE undoes each of these. */
static const struct {
    unsigned number;
    bool at_first, is_mouse; /* a terminal has one mouse mode, and any reset ends it */
} private_modes[] = {
    {ORIGIN_MODE, false, false}, {1, false, false},    {7, true, false},     {25, true, false},
    {66, false, false},          {9, false, true},     {1000, false, true},  {1002, false, true},
    {1003, false, true},         {1004, false, false}, {1005, false, false}, {1015, false, false},
    {1006, false, false},        {1016, false, false}, {2004, false, false}, {2031, false, false},
    {2048, false, false},
};

static void set_private(struct modes *modes, unsigned number, bool on)
{
    if (number == 47 || number == 1047 || number == 1049)
        modes->alternate = on;
    for (size_t i = 0; i < COUNT(private_modes); i++) {
        if (private_modes[i].number != number)
            continue;
        for (size_t other = 0; other < COUNT(private_modes); other++)
            if (other == i || (private_modes[i].is_mouse && private_modes[other].is_mouse))
                modes->changed &= ~(1UL << other);
        modes->changed |= (unsigned long)(on != private_modes[i].at_first) << i;
    }
}

static void change_keyboard(struct keyboard *keyboard, const struct csi *csi)
{
    unsigned value = csi->values[0], *flags = &keyboard->flags[keyboard->depth];
    if (csi->leader == '>') {
        keyboard->depth += keyboard->depth + 1 < KEYBOARD_DEPTH;
        keyboard->flags[keyboard->depth] = value;
    } else if (csi->leader == '<' && (value ?: 1) > keyboard->depth) {
        *keyboard = (struct keyboard){0};
    } else if (csi->leader == '<') {
        keyboard->depth -= value ?: 1;
    } else if (csi->leader == '=') {
        *flags = csi->values[1] == 2   ? *flags | value
                 : csi->values[1] == 3 ? *flags & ~value
                                       : value;
    }
}

static void reset_softly(struct modes *modes)
{
    set_private(modes, 1, false);
    set_private(modes, ORIGIN_MODE, false);
    set_private(modes, 25, true);
    modes->keypad = modes->insert = modes->shifted = false;
    modes->top = modes->bottom = 0;
    memset(modes->charsets, 0, sizeof modes->charsets);
}

void modes_note_csi(struct modes *modes, const struct csi *csi)
{
    if (csi->intermediate == ' ' && csi->final == 'q')
        modes->cursor_shape = csi->values[0];
    if (csi->intermediate == '!' && csi->final == 'p')
        reset_softly(modes);
    if (csi->intermediate)
        return;
    for (size_t i = 0; (csi->final == 'h' || csi->final == 'l') && i < csi->count; i++) {
        if (csi->leader == '?')
            set_private(modes, csi->values[i], csi->final == 'h');
        else if (!csi->leader && csi->values[i] == 4)
            modes->insert = csi->final == 'h';
    }
    if (csi->final == 'u')
        change_keyboard(&modes->keyboards[modes->alternate], csi);
    if (csi->leader == '>' && csi->final == 'm' && csi->values[0] == 4)
        modes->other_keys = csi->values[1];
    if (!csi->leader && csi->final == 'r') {
        modes->top = csi->values[0];
        modes->bottom = csi->values[1];
    }
}

void modes_note_other(struct modes *modes, const struct sequence *sequence)
{
    const char *text = sequence->text;
    if (text[0] == '\016' || text[0] == '\017')
        modes->shifted = text[0] == '\016';
    if (text[0] != '\033')
        return;
    if (text[1] == 'c')
        *modes = (struct modes){0};
    if (text[1] == '=' || text[1] == '>')
        modes->keypad = text[1] == '=';
    if ((text[1] == '(' || text[1] == ')') && sequence->length == 3)
        modes->charsets[text[1] == ')'] = text[2];
}

bool modes_count_from_region(const struct modes *modes)
{
    return modes->changed & 1;
}

void modes_write_region(const struct modes *modes, FILE *out)
{
    if (modes->top || modes->bottom)
        fprintf(out, "\033[%u;%.0ur", modes->top ?: 1, modes->bottom);
    if (modes_count_from_region(modes))
        fprintf(out, "\033[?%dh", ORIGIN_MODE);
}

void keyboard_write(const struct keyboard *keyboard, FILE *out)
{
    fputs("\033[<99u", out);
    for (unsigned i = 0; i <= keyboard->depth; i++)
        fprintf(out, "\033[%c%uu", i ? '>' : '=', keyboard->flags[i]);
}

void modes_write(const struct modes *modes, FILE *out)
{
    for (size_t i = 1; i < COUNT(private_modes); i++)
        if (modes->changed & (1UL << i))
            fprintf(out, "\033[?%u%c", private_modes[i].number,
                    private_modes[i].at_first ? 'l' : 'h');
    keyboard_write(&modes->keyboards[modes->alternate], out);
    if (modes->other_keys)
        fprintf(out, "\033[>4;%um", modes->other_keys);
    fprintf(out, "\033[%u q\033(%c\033)%c%s%s%s", modes->cursor_shape, modes->charsets[0] ?: 'B',
            modes->charsets[1] ?: 'B', modes->shifted ? "\016" : "", modes->keypad ? "\033=" : "",
            modes->insert ? "\033[4h" : "");
}
