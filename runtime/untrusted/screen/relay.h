#pragma once

/* A screen process's work, as runtime/wire/screen.h has it. Gives its exit status. */
int screen_serve(int supervisor);
