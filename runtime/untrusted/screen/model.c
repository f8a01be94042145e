/*
 * libvterm gets only characters and well-formed sequences of a modest size. Debian 12's overruns
 * an array at a 17th value, and prints the strings that it does not know.
 */
#include "runtime/untrusted/screen/model.h"

#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define LONGEST_HISTORY_LINE 4096
#define MOST_COUNT 9999

static void feed_text(const struct model *model, const char *text)
{
    vterm_input_write(model->terminal, text, strlen(text));
}

static int keep_line(int count, const VTermScreenCell *cells, void *context)
{
    struct model *model = context;
    char *line = draw_line(cells, count);
    free(model->history[model->oldest]);
    if (strlen(line) > LONGEST_HISTORY_LINE)
        free(pointer_take(&line));
    model->history[model->oldest] = line;
    model->oldest = (model->oldest + 1) % HISTORY_LINES;
    return 1;
}

static int accept_property(VTermProp property, VTermValue *value, void *context)
{
    (void)property, (void)value, (void)context;
    return 1;
}

void model_init(struct model *model, VTermOutputCallback *reply, void *context)
{
    static const VTermScreenCallbacks callbacks = {.sb_pushline = keep_line,
                                                   .settermprop = accept_property};
    *model = (struct model){.rows = 24, .columns = 80};
    model->terminal = vterm_new(model->rows, model->columns);
    vterm_set_utf8(model->terminal, 1);
    vterm_output_set_callback(model->terminal, reply, context);
    model->screen = vterm_obtain_screen(model->terminal);
    vterm_screen_set_callbacks(model->screen, &callbacks, model);
    vterm_screen_enable_altscreen(model->screen, 1);
    vterm_screen_reset(model->screen, 1);
    /* It would loop for ever if asked to repeat a character before it has had one. */
    feed_text(model, " \r\033[K");
}

void model_resize(struct model *model, int rows, int columns)
{
    rows = rows < 2 ? 24 : rows > MOST_ROWS ? MOST_ROWS : rows;
    columns = columns < 2 ? 80 : columns > MOST_COLUMNS ? MOST_COLUMNS : columns;
    if (rows == model->rows && columns == model->columns)
        return;
    model->modes.top = model->modes.bottom = 0;
    feed_text(model, "\0337\033[r\0338");
    vterm_set_size(model->terminal, model->rows = rows, model->columns = columns);
    /* The cursor may have left with its line. A move brings it back within the screen. */
    VTermPos cursor;
    vterm_state_get_cursorpos(vterm_obtain_state(model->terminal), &cursor);
    scoped_free char *move =
        text_format("\033[%d;%dH", cursor.row < 0 ? 1 : cursor.row + 1, cursor.col + 1);
    feed_text(model, move);
}

/* Feeds the attribute that starts at that value, in the one spelling that libvterm reads right. */
static size_t feed_attribute(const struct model *model, const struct csi *csi, size_t at)
{
    const unsigned *values = csi->values + at;
    size_t count = 1, left = csi->count - at;
    while (count < left && csi->is_part[at + count])
        count++;
    bool is_colour = values[0] == 38 || values[0] == 48 || values[0] == 58;
    if (is_colour && count == 1)
        count = left > 1 && values[1] == 5 ? 3 : 5;
    if (count > left || values[0] == 58 || (values[0] >= 10 && values[0] < 20))
        return count;
    char text[64];
    if (is_colour && count >= 5)
        text_put(text, sizeof text, "\033[%u;2;%u;%u;%um", values[0], values[count - 3],
                 values[count - 2], values[count - 1]);
    else if (is_colour)
        text_put(text, sizeof text, "\033[%u;5;%um", values[0], values[count - 1]);
    else if (count > 1)
        text_put(text, sizeof text, "\033[%u:%um", values[0], values[1]);
    else
        text_put(text, sizeof text, "\033[%u%sm", values[0] == 2 ? 10 + FAINT_FONT : values[0],
                 values[0] == 22 ? ";10" : "");
    feed_text(model, text);
    return count;
}

static void feed_csi(struct model *model)
{
    struct csi csi;
    if (!sequence_read_csi(&model->sequence, &csi))
        return;
    for (size_t i = 0; i < csi.count; i++)
        if (csi.values[i] > MOST_COUNT)
            return;
    bool is_plain = !csi.leader && !csi.intermediate, was_alternate = model->modes.alternate;
    if (is_plain && csi.final == 'm') {
        for (size_t at = 0; at < csi.count;)
            at += feed_attribute(model, &csi, at);
        return;
    }
    for (size_t i = 0; is_plain && csi.final == 'J' && csi.values[0] == 3 && i < HISTORY_LINES; i++)
        free(pointer_take(&model->history[i]));
    modes_note_csi(&model->modes, &csi);
    if (model->modes.alternate && !was_alternate) {
        free(model->main_screen);
        model->main_screen = draw_main_screen(model);
    }
    if (model->modes.alternate != was_alternate && csi.values[0] == 47)
        feed_text(model, was_alternate ? "\033[?1047l" : "\033[?1047h");
    vterm_input_write(model->terminal, model->sequence.text, model->sequence.length);
}

static void feed_sequence(struct model *model, enum sequence_kind kind)
{
    const struct sequence *sequence = &model->sequence;
    const char *text = sequence->text;
    if (sequence->length == sizeof sequence->text)
        return;
    if (kind == SEQUENCE_CSI) {
        feed_csi(model);
    } else if (kind == SEQUENCE_STRING) {
        if (sequence->length > 4 && (!memcmp(text, "\033]0;", 4) || !memcmp(text, "\033]2;", 4)))
            model->title = *sequence;
    } else if (sequence->length <= 3 && text[sequence->length - 1] >= '0') {
        if (text[1] == 'c' && model->modes.alternate)
            feed_text(model, "\033[?1049l");
        modes_note_other(&model->modes, sequence);
        vterm_input_write(model->terminal, text, sequence->length);
    }
}

void model_feed(struct model *model, const char *bytes, size_t length)
{
    const struct sequence *sequence = &model->sequence;
    char run[1024];
    size_t used = 0;
    for (size_t i = 0; i < length; i++) {
        enum sequence_kind kind = sequence_add(&model->sequence, (unsigned char)bytes[i]);
        unsigned character;
        if (kind == SEQUENCE_UNFINISHED)
            continue;
        if (kind != SEQUENCE_CHARACTER || used + sequence->length > sizeof run) {
            vterm_input_write(model->terminal, run, used);
            used = 0;
        }
        if (kind != SEQUENCE_CHARACTER) {
            feed_sequence(model, kind);
        } else if (utf8_decode(sequence->text, sequence->length, &character) &&
                   (character < 0x7f || character >= 0xa0)) {
            modes_note_other(&model->modes, sequence);
            memcpy(run + used, sequence->text, sequence->length);
            used += sequence->length;
        }
    }
    vterm_input_write(model->terminal, run, used);
}
