/* What a command's terminal shows: libvterm's cells, with the modes and the lines that have left.
 */
#pragma once

#include <vterm.h>

#include "runtime/untrusted/screen/modes.h"

#define HISTORY_LINES 1000
#define FAINT_FONT 1 /* libvterm has no faint text, so an unused font stands for it */

struct model {
    VTerm *terminal;
    VTermScreen *screen;
    int rows, columns;
    struct modes modes;
    struct sequence sequence, title;
    char *history[HISTORY_LINES]; /* drawn already; a ring */
    size_t oldest;
    char *main_screen; /* as it was when the alternate one came up */
};

/* model.c. `reply` gets what a terminal would answer to the command's queries. */
void model_init(struct model *model, VTermOutputCallback *reply, void *context);
void model_resize(struct model *model, int rows, int columns);
void model_feed(struct model *model, const char *bytes, size_t length);

/* draw.c. The first two give text to free. */
char *draw_line(const VTermScreenCell *cells, int count);
char *draw_main_screen(const struct model *model);
/* On a terminal in any state. What it showed scrolls away. */
void draw_all(const struct model *model, FILE *out);
/* On one that showed the model until TERMINAL_ASIDE. */
void draw_after_aside(const struct model *model, FILE *out);
/* Over the end of the last line in use. False, and draws nothing, when it would do damage now. */
bool draw_notice(const struct model *model, const char *text, FILE *out);
/* Takes it away again, before the model changes. */
void draw_over_notice(const struct model *model, FILE *out);

#define MOST_ROWS 300
#define MOST_COLUMNS 1000
