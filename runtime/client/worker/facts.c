#include "runtime/client/worker/facts.h"

#include <sha2.h>
#include <strings.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <time.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define MAX_PROCESSES 4096 /* any beyond are left to RLIMIT_CPU */

static int hash_file(int file, char digest[DIGEST_TEXT_SIZE])
{
    SHA2_CTX context;
    uint8_t block[16384];
    ssize_t got;
    SHA256Init(&context);
    while ((got = read(file, block, sizeof block)) > 0)
        SHA256Update(&context, block, (size_t)got);
    SHA256End(&context, digest);
    return (int)got;
}

int component_check(const struct worker_spec *spec, int init, char digest[DIGEST_TEXT_SIZE])
{
    const char *path = spec->component_path;
    scoped_free char *root_path = text_format("/proc/%d/root", init);
    scoped_fd root = open_dir_at(AT_FDCWD, root_path);
    if (root < 0)
        return fail_errno(ERR_SPACE_VERIFICATION_FAILED, "cannot look into the space");
    scoped_fd file = open_in_root(root, path, O_RDONLY | O_NONBLOCK | O_NOCTTY, 0);
    struct stat status;
    struct statvfs mount;
    if (file < 0 || fstat(file, &status) < 0 || fstatvfs(file, &mount) < 0) {
        error_set_errno(ERR_INVALID_WORKER_SPEC, "cannot open component.path, %s, in the space",
                        path);
        return fail_hint("Bring it in with --ro HOSTPATH:PATH.");
    }
    /* On any other mount it could change between this hash and its use. */
    if (!S_ISREG(status.st_mode) || !(mount.f_flag & ST_RDONLY)) {
        error_set(ERR_INVALID_WORKER_SPEC, "%s is not a regular file on a read-only mount", path);
        return fail_hint("Bring it in with --ro HOSTPATH:PATH.");
    }
    if (hash_file(file, digest) < 0)
        return fail_errno(ERR_INVALID_WORKER_SPEC, "cannot read %s", path);
    if (spec->component_digest && strcasecmp(digest, spec->component_digest) != 0)
        return fail(ERR_HANDSHAKE_IDENTITY_MISMATCH, "%s has the digest %s, not the spec's", path,
                    digest);
    return 0;
}

/* Each thread lists its own children. */
static size_t add_children(int pid, int *pids, size_t count)
{
    scoped_free char *path = text_format("/proc/%d/task", pid);
    scoped(dir_close) DIR *tasks = opendir(path);
    for (const struct dirent *task; tasks && (task = readdir(tasks));) {
        scoped_free char *name = text_format("%s/children", task->d_name);
        scoped_free char *list = read_file_at(dirfd(tasks), name, 1 << 20, NULL);
        long child;
        for (char *at = list; at && count < MAX_PROCESSES && (child = strtol(at, &at, 10)) > 0;)
            pids[count++] = (int)child;
    }
    return count;
}

uint64_t busiest_process_ms(int init)
{
    int pids[MAX_PROCESSES];
    uint64_t most = 0;
    for (size_t at = 0, count = add_children(init, pids, 0); at < count; at++) {
        clockid_t clock;
        struct timespec used;
        if (clock_getcpuclockid(pids[at], &clock) != 0 || clock_gettime(clock, &used) < 0)
            continue;
        uint64_t used_ms = (uint64_t)used.tv_sec * 1000 + (uint64_t)used.tv_nsec / 1000000;
        most = used_ms > most ? used_ms : most;
        count = add_children(pids[at], pids, count);
    }
    return most;
}
