/* Memory and descriptors are freed by scope. jansson's own json_auto_t does the same for JSON. */
#pragma once

#include <dirent.h>
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

/* Closes *fd if it is open, and leaves errno as it was for the error that is being reported. */
static inline void fd_close(int *fd)
{
    int saved = errno;
    if (*fd >= 0)
        close(*fd);
    *fd = -1;
    errno = saved;
}

/* Moves a descriptor out of its scope. */
static inline int fd_take(int *fd)
{
    int taken = *fd;
    *fd = -1;
    return taken;
}

static inline void pointer_free(void *pointer)
{
    free(*(void **)pointer);
}

/* Moves memory out of its scope: return pointer_take(&text); */
static inline void *pointer_take(void *pointer)
{
    void *taken = *(void **)pointer;
    *(void **)pointer = NULL;
    return taken;
}

static inline void dir_close(DIR **dir)
{
    int saved = errno;
    if (*dir)
        closedir(*dir);
    errno = saved;
}

static inline void file_close(FILE **file)
{
    if (*file)
        fclose(*file);
}

#define scoped(destructor) __attribute__((cleanup(destructor)))
#define scoped_fd scoped(fd_close) int
#define scoped_free scoped(pointer_free)
