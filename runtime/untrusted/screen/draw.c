/*
 * Turns the model back into bytes for a terminal.
 *
 * A command that starts under a shell's earlier lines is lower on the terminal than in the model.
 * So on the main screen only draw_all() names a row, and the rest move from where the cursor is.
 */
#include <unistr.h>

#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/untrusted/screen/model.h"
#include "runtime/wire/screen.h"

#define STYLE_SIZE 96
#define PLAIN "\033[0m"
#define SECOND_HALF UINT32_MAX /* of a wide character */

static void describe_colour(char text[24], const VTermColor *colour, int base)
{
    int index = colour->indexed.idx;
    if (colour->type & VTERM_COLOR_DEFAULT_MASK)
        *text = '\0';
    else if (VTERM_COLOR_IS_RGB(colour))
        text_put(text, 24, ";%d;2;%d;%d;%d", base + 8, colour->rgb.red, colour->rgb.green,
                 colour->rgb.blue);
    else if (index < 16)
        text_put(text, 24, ";%d", base + (index < 8 ? index : 60 + index - 8));
    else
        text_put(text, 24, ";%d;5;%d", base + 8, index);
}

static void describe_style(char style[STYLE_SIZE], const VTermScreenCell *cell)
{
    static const char *const underlines[] = {"", ";4", ";4:2", ";4:3"};
    const VTermScreenCellAttrs *has = &cell->attrs;
    char front[24], back[24];
    describe_colour(front, &cell->fg, 30);
    describe_colour(back, &cell->bg, 40);
    text_put(style, STYLE_SIZE, "\033[0%s%s%s%s%s%s%s%s%sm", has->bold ? ";1" : "",
             has->font == FAINT_FONT ? ";2" : "", has->italic ? ";3" : "",
             underlines[has->underline], has->blink ? ";5" : "", has->reverse ? ";7" : "",
             has->strike ? ";9" : "", front, back);
}

static bool same_style(const VTermScreenCell *a, const VTermScreenCell *b)
{
    const VTermScreenCellAttrs *x = &a->attrs, *y = &b->attrs;
    return x->bold == y->bold && x->font == y->font && x->italic == y->italic &&
           x->underline == y->underline && x->blink == y->blink && x->reverse == y->reverse &&
           x->strike == y->strike && vterm_color_is_equal(&a->fg, &b->fg) &&
           vterm_color_is_equal(&a->bg, &b->bg);
}

static int used_length(const VTermScreenCell *cells, int count)
{
    while (count > 0 && !cells[count - 1].chars[0] &&
           VTERM_COLOR_IS_DEFAULT_BG(&cells[count - 1].bg))
        count--;
    return count;
}

/* Expects the plain style, and leaves it. */
static void write_cells(const VTermScreenCell *cells, int count, FILE *out)
{
    const VTermScreenCell plain = {.fg.type = VTERM_COLOR_DEFAULT_FG,
                                   .bg.type = VTERM_COLOR_DEFAULT_BG};
    VTermScreenCell current = plain;
    for (int i = 0, end = used_length(cells, count); i < end; i++) {
        /* An erased cell has only a background, whatever the pen was. */
        VTermScreenCell cell = cells[i].chars[0]
                                   ? cells[i]
                                   : (VTermScreenCell){{' '}, .fg = plain.fg, .bg = cells[i].bg};
        if (cell.chars[0] == SECOND_HALF)
            continue;
        if (!same_style(&cell, &current)) {
            char style[STYLE_SIZE];
            describe_style(style, &cell);
            fputs(style, out);
            current = cell;
        }
        for (size_t k = 0; k < VTERM_MAX_CHARS_PER_CELL && cell.chars[k]; k++) {
            uint8_t bytes[6];
            int length = u8_uctomb(bytes, cell.chars[k], sizeof bytes);
            fwrite(bytes, 1, length > 0 ? (size_t)length : 0, out);
        }
    }
    fputs(PLAIN, out);
}

static const VTermScreenCell *read_row(const struct model *model, int row)
{
    static VTermScreenCell cells[MOST_COLUMNS];
    for (int column = 0; column < model->columns; column++)
        vterm_screen_get_cell(model->screen, (VTermPos){row, column}, &cells[column]);
    return cells;
}

static VTermPos cursor_of(const struct model *model)
{
    VTermPos cursor;
    vterm_state_get_cursorpos(vterm_obtain_state(model->terminal), &cursor);
    return cursor;
}

static VTermValue pen_value(const struct model *model, VTermAttr attribute)
{
    VTermValue value = {0};
    vterm_state_get_penattr(vterm_obtain_state(model->terminal), attribute, &value);
    return value;
}

static void write_pen(const struct model *model, FILE *out)
{
    VTermScreenCell pen = {
        .attrs = {.bold = pen_value(model, VTERM_ATTR_BOLD).boolean,
                  .underline = pen_value(model, VTERM_ATTR_UNDERLINE).number,
                  .italic = pen_value(model, VTERM_ATTR_ITALIC).boolean,
                  .blink = pen_value(model, VTERM_ATTR_BLINK).boolean,
                  .reverse = pen_value(model, VTERM_ATTR_REVERSE).boolean,
                  .strike = pen_value(model, VTERM_ATTR_STRIKE).boolean,
                  .font = pen_value(model, VTERM_ATTR_FONT).number},
        .fg = pen_value(model, VTERM_ATTR_FOREGROUND).color,
        .bg = pen_value(model, VTERM_ATTR_BACKGROUND).color,
    };
    char style[STYLE_SIZE];
    describe_style(style, &pen);
    fputs(style, out);
}

/* Downwards from the cursor. A character that the terminal finds wider must not add a line. */
static void write_rows(const struct model *model, FILE *out)
{
    fputs("\033[?7l", out);
    for (int row = 0; row < model->rows; row++) {
        fputs(row ? "\r\n" : "", out);
        write_cells(read_row(model, row), model->columns, out);
    }
    fputs("\033[?7h", out);
}

static void write_cursor(const struct model *model, FILE *out)
{
    VTermPos cursor = cursor_of(model);
    int top = modes_count_from_region(&model->modes) ? (int)model->modes.top : 0;
    fprintf(out, "\033[%d;%dH", cursor.row + 2 - (top ?: 1), cursor.col + 1);
}

/* The command's next output may be the rest of a sequence. */
static void write_state(const struct model *model, FILE *out)
{
    modes_write(&model->modes, out);
    write_pen(model, out);
    if (sequence_is_open(&model->sequence))
        fwrite(model->sequence.text, 1, model->sequence.length, out);
}

static void write_screen(const struct model *model, FILE *out)
{
    write_rows(model, out);
    modes_write_region(&model->modes, out);
    write_cursor(model, out);
    write_state(model, out);
}

char *draw_line(const VTermScreenCell *cells, int count)
{
    char *text;
    size_t length;
    FILE *out = text_stream(&text, &length);
    write_cells(cells, count, out);
    fclose(out);
    return text;
}

char *draw_main_screen(const struct model *model)
{
    char *text;
    size_t length;
    FILE *out = text_stream(&text, &length);
    write_rows(model, out);
    write_cursor(model, out);
    fclose(out);
    return text;
}

void draw_all(const struct model *model, FILE *out)
{
    fputs(TERMINAL_TIDY, out);
    fwrite(model->title.text, 1, model->title.length, out);
    for (int row = 1; row < model->rows; row++)
        fputc('\n', out);
    fputs("\033[H\033[J", out);
    for (size_t i = 0; i < HISTORY_LINES; i++) {
        const char *line = model->history[(model->oldest + i) % HISTORY_LINES];
        if (line)
            fprintf(out, "%s\r\n", line);
    }
    if (model->modes.alternate) {
        fputs(model->main_screen, out);
        keyboard_write(&model->modes.keyboards[0], out);
        fputs("\033[?1049h\033[H\033[2J", out);
    }
    write_screen(model, out);
}

void draw_after_aside(const struct model *model, FILE *out)
{
    fputs(TERMINAL_ASIDE, out);
    if (model->modes.alternate) {
        write_screen(model, out);
        return;
    }
    modes_write_region(&model->modes, out);
    fputs("\033[?1049l", out);
    write_state(model, out);
}

/* The cursor cannot be moved down out of a scrolling region. */
static int notice_row(const struct model *model)
{
    int cursor = cursor_of(model).row, bottom = (int)model->modes.bottom;
    int row = (cursor < bottom && bottom < model->rows ? bottom : model->rows) - 1;
    while (row > cursor && !used_length(read_row(model, row), model->columns))
        row--;
    return row;
}

static void go_to_notice(const struct model *model, int row, int column, FILE *out)
{
    int down = row - cursor_of(model).row;
    if (down > 0)
        fprintf(out, "\033[%dB", down);
    fprintf(out, "\033[%dG" PLAIN, column + 1);
}

static void come_back(const struct model *model, int row, FILE *out)
{
    VTermPos cursor = cursor_of(model);
    if (row > cursor.row)
        fprintf(out, "\033[%dA", row - cursor.row);
    fprintf(out, "\033[%dG", cursor.col + 1);
    write_pen(model, out);
}

bool draw_notice(const struct model *model, const char *text, FILE *out)
{
    const struct modes *modes = &model->modes;
    /* In the last column, a move would lose the wrap that may be due. */
    if (sequence_is_open(&model->sequence) || cursor_of(model).col == model->columns - 1 ||
        modes->insert || modes->charsets[modes->shifted] == '0')
        return false;
    int row = notice_row(model), room = model->columns - 1, length = (int)strlen(text);
    go_to_notice(model, row, length < room ? room - length : 0, out);
    fprintf(out, "\033[1;7m%s", text + (length < room ? 0 : length - room));
    come_back(model, row, out);
    return true;
}

void draw_over_notice(const struct model *model, FILE *out)
{
    int row = notice_row(model);
    go_to_notice(model, row, 0, out);
    fputs("\033[K", out);
    write_cells(read_row(model, row), model->columns, out);
    come_back(model, row, out);
}
