/* Keeps the space's processes killable, whatever they do with ptrace. */
#pragma once

/* Before each command. The first call loads the filter that all commands inherit. Sets errno. */
int tracers_restrain(void);

/* To poll. It is -1 until the filter is loaded. */
int tracers_descriptor(void);
void tracers_answer(void);
