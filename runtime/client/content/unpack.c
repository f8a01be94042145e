/*
 * source -> decompressor -> this process -> extractor -> folder
 *
 * The plain tar passes through here, so neither helper can lie about what was unpacked or how much.
 * That matters because an image's id covers the digests of its plain layers: a helper that could
 * fake one could plant its own files under the id of an image that the user trusts.
 */
#include "runtime/client/content/unpack.h"

#include <inttypes.h>
#include <sha2.h>
#include <signal.h>
#include <stdio.h>
#include <sys/param.h>
#include <sys/statvfs.h>
#include <sys/syscall.h>

#include "policy/units.h"
#include "runtime/base/child.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/message.h"
#include "runtime/base/notice.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/sandbox/sandbox.h"

#define CHUNK_BYTES (256 * 1024)
#define DISK_RESERVE ((uint64_t)128 << 20)
#define PROGRESS_EVERY_MS 5000

struct launch {
    char *const *argv;
    int root, in, out; /* out may be -1 */
};

static _Noreturn void become_helper(const struct launch *launch, int program, int channel)
{
    int quiet = open("/dev/null", O_WRONLY | O_CLOEXEC);
    const int fds[UNPACK_CHANNEL + 1] = {launch->in, launch->out < 0 ? quiet : launch->out, quiet,
                                         channel};
    int clear = fcntl(program, F_DUPFD_CLOEXEC, COUNT(fds));
    if (fchdir(launch->root) == 0 && child_place_fds(fds, COUNT(fds)) == 0)
        fexecve(clear, launch->argv, (char *[]){NULL});
    _exit(127);
}

static int start_helper(const struct launch *launch, struct sandbox *helper)
{
    scoped_fd program = helper_open("unpack");
    if (program < 0)
        return -1;
    int ends[2];
    if (channel_pair(ends) < 0)
        return fail_errno(ERR_IMAGE_UNPACK_FAILED, "cannot make a channel");
    scoped_fd theirs = ends[1];
    helper->channel = ends[0];
    pid_t pid = child_fork(CHILD_OWN_SESSION);
    if (pid == 0)
        become_helper(launch, program, theirs);
    if (pid < 0 || (helper->pidfd = (int)syscall(SYS_pidfd_open, pid, 0)) < 0)
        return fail_errno(ERR_IMAGE_UNPACK_FAILED, "cannot start the unpack helper");
    helper->pid = pid;
    return 0;
}

static int read_report(const struct sandbox *helper, struct unpack_amount *used,
                       json_t *open_folders)
{
    struct unpack_report report;
    scoped(message_close) struct message message = {0};
    if (message_receive(helper->channel, &message, &report, sizeof report) <= 0 ||
        message.length != sizeof report || message.type >= UNPACK_OUTCOME_COUNT)
        return fail(ERR_IMAGE_UNPACK_FAILED, "the unpack helper died; the archive is damaged or "
                                             "needs too much memory or time");
    *used = report.used;
    report.open_folders[OPEN_FOLDERS_SIZE - 1] = '\0';
    for (char *rest = report.open_folders, *path; (path = strsep(&rest, "\n"));)
        if (*path && open_folders)
            json_object_set_new(open_folders, path, json_true());
    if (message.type == UNPACK_DONE)
        return 0;
    scoped_free char *text =
        text_escape(report.message, strnlen(report.message, sizeof report.message), "");
    error_set(unpack_error_code(message.type), "%s", text);
    if (message.type == UNPACK_UNCONFINED)
        error_set_hint("Nothing is unpacked without confinement. `spacerun check` names the fix.");
    return -1;
}

void unpack_progress(struct unpacking *unpacking, const char *doing, const char *what,
                     uint64_t bytes)
{
    int64_t now = monotonic_ms();
    if (now < unpacking->next_progress_ms)
        return;
    unpacking->next_progress_ms = now + PROGRESS_EVERY_MS;
    notice("%s %s: %s", doing, what, format_size(bytes, (char[SIZE_TEXT]){0}));
}

/* 1 when all has passed, 0 when the extractor stopped early. */
static int pump(struct unpacking *unpacking, int from, int to, uint64_t max_bytes, const char *what,
                char *digest)
{
    scoped_free uint8_t *chunk = allocate(1, CHUNK_BYTES);
    SHA2_CTX hash;
    SHA256Init(&hash);
    uint64_t total = 0;
    for (;;) {
        ssize_t got = TEMP_FAILURE_RETRY(read(from, chunk, CHUNK_BYTES));
        if (got < 0)
            return fail_errno(ERR_IMAGE_UNPACK_FAILED, "cannot read from the unpack helper");
        if (got == 0)
            break;
        if ((total += (uint64_t)got) > max_bytes)
            return fail(ERR_IMAGE_TOO_LARGE, "it decompresses to more than the size limit");
        if (write_all(to, chunk, (size_t)got) < 0)
            return 0;
        SHA256Update(&hash, chunk, (size_t)got);
        unpack_progress(unpacking, "unpacking", what, total);
    }
    SHA256End(&hash, digest);
    unpacking->streamed += total;
    return 1;
}

static int make_pipe(int *read_end, int *write_end)
{
    int ends[2];
    if (pipe2(ends, O_CLOEXEC) < 0)
        return fail_errno(ERR_IMAGE_UNPACK_FAILED, "cannot make a pipe");
    fcntl(ends[0], F_SETPIPE_SZ, CHUNK_BYTES);
    *read_end = ends[0];
    *write_end = ends[1];
    return 0;
}

static int run_helpers(struct unpacking *unpacking, int source, struct unpack_amount cap,
                       const char *what, char *digest)
{
    scoped_free char *bytes = text_format("%" PRIu64, cap.bytes);
    scoped_free char *entries = text_format("%" PRIu64, cap.entries);
    char *decompress[] = {"unpack", "decompress", NULL};
    char *extract[] = {"unpack", unpacking->is_layer ? "layer" : "archive", bytes, entries, NULL};

    scoped_fd plain = -1, plain_theirs = -1, feed = -1, feed_theirs = -1;
    scoped(sandbox_end) struct sandbox decompressor = SANDBOX_INIT, extractor = SANDBOX_INIT;
    struct launch first = {decompress, unpacking->empty, source, -1};
    struct launch second = {extract, unpacking->target, -1, -1};
    if (make_pipe(&plain, &plain_theirs) < 0 || make_pipe(&feed_theirs, &feed) < 0)
        return -1;
    first.out = plain_theirs;
    second.in = feed_theirs;
    if (start_helper(&first, &decompressor) < 0 || start_helper(&second, &extractor) < 0)
        return -1;
    fd_close(&plain_theirs);
    fd_close(&feed_theirs);

    /* Or each of 256 layers could have the whole limit of padding read and hashed. */
    uint64_t unread = unpacking->max_bytes - MIN(unpacking->streamed, unpacking->max_bytes);
    int whole = pump(unpacking, plain, feed, MIN(cap.bytes, unread), what, digest);
    fd_close(&feed);
    struct unpack_amount used;
    if (whole < 0 || (whole && read_report(&decompressor, &used, NULL) < 0) ||
        read_report(&extractor, &used, unpacking->open_folders) < 0)
        return -1;
    if (!whole || used.bytes > cap.bytes || used.entries > cap.entries)
        return fail(ERR_IMAGE_UNPACK_FAILED, "the unpack helper broke its protocol");
    unpacking->used.bytes += used.bytes;
    unpacking->used.entries += used.entries;
    return 0;
}

uint64_t disk_room(int folder)
{
    struct statvfs disk;
    if (fstatvfs(folder, &disk) < 0 || disk.f_blocks == 0)
        return UINT64_MAX;
    uint64_t free_bytes = (uint64_t)disk.f_bavail * disk.f_frsize;
    return free_bytes > DISK_RESERVE ? free_bytes - DISK_RESERVE : 0;
}

int explain_size_limit(uint64_t max_bytes, bool disk_is_short)
{
    char size[SIZE_TEXT];
    if (disk_is_short)
        return fail_hint("The limit is the free disk space, less %s. Free some, then try again.",
                         format_size(DISK_RESERVE, size));
    return fail_hint("The limits are %s and %d entries. --max-size raises the first.",
                     format_size(max_bytes, size), MAX_IMAGE_ENTRIES);
}

int unpack_tar(struct unpacking *unpacking, int source, const char *what,
               char digest[DIGEST_LENGTH + 1])
{
    struct unpack_amount cap = {unpacking->max_bytes - unpacking->used.bytes,
                                MAX_IMAGE_ENTRIES - unpacking->used.entries};
    uint64_t room = disk_room(unpacking->target);
    bool disk_is_short = room < cap.bytes;
    if (disk_is_short)
        cap.bytes = room;

    sighandler_t before = signal(SIGPIPE, SIG_IGN);
    int outcome = run_helpers(unpacking, source, cap, what, digest);
    signal(SIGPIPE, before);
    if (outcome < 0 && error_is(ERR_IMAGE_TOO_LARGE))
        return explain_size_limit(unpacking->max_bytes, disk_is_short);
    return outcome;
}
