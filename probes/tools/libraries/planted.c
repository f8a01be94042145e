/* A library of the agent's. Loaded under any NAME, it makes the file /home/space/ran-NAME. */
#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

/* The loader asks this of a library in LD_AUDIT. */
unsigned la_version(unsigned version)
{
    return version;
}

__attribute__((constructor)) static void leave_mark(void)
{
    static char mark[256];
    Dl_info self;
    if (dladdr(mark, &self) &&
        snprintf(mark, sizeof mark, "/home/space/ran-%s", basename(self.dli_fname)) > 0)
        close(open(mark, O_WRONLY | O_CREAT | O_CLOEXEC, 0600));
}
