/* G8: keys pass through the CLI, its forks, ssh and a grant's command, and none may dump core. */
#pragma once

/* Call it first. A sandbox resets both the limit and the handlers, so a space sees neither. */
void core_files_forbid(void);
