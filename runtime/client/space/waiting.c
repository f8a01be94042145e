#include "runtime/client/space/waiting.h"

#include "runtime/base/io.h"
#include "runtime/base/scope.h"

#define NOTE "waiting"

long waiting_read(const struct space *space)
{
    char *end = NULL;
    scoped_free char *text = read_file_at(space->dir, NOTE, 32, NULL);
    long files = text ? strtol(text, &end, 10) : 0;
    return text && end > text && *end == '\n' && files >= WAITING_SOME ? files : WAITING_UNKNOWN;
}

int waiting_open(const struct space *space)
{
    return openat(space->dir, NOTE, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
}

void waiting_write(int note, long files)
{
    if (note >= 0 && ftruncate(note, 0) == 0)
        dprintf(note, "%ld\n", files);
}

void waiting_forget(const struct space *space)
{
    unlinkat(space->dir, NOTE, 0);
}
