#include "runtime/client/content/download.h"

#include <poll.h>

#include "runtime/base/clock.h"
#include "runtime/base/process.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/base/tree.h"

#define MEASURE_EVERY_MS 500
#define STALL_MINUTES 5

/* skopeo has no cap and no deadline of its own, and a registry can send for ever or never. */
static int watch(const struct process *skopeo, const struct draft *draft, const char *name,
                 const char *reference, struct unpacking *unpacking)
{
    uint64_t max_bytes = unpacking->max_bytes, room = disk_room(draft->dir), bytes = 0;
    int64_t last_growth = monotonic_ms();
    while (wait_for_fd(skopeo->pidfd, POLLIN, MEASURE_EVERY_MS) == 0) {
        uint64_t before = bytes;
        int64_t now = monotonic_ms();
        tree_size(draft->dir, name, &bytes);
        if (bytes > max_bytes || bytes > room) {
            error_set(ERR_IMAGE_TOO_LARGE, "its download is over the size limit");
            return explain_size_limit(max_bytes, room < max_bytes);
        }
        if (bytes != before)
            last_growth = now;
        if (now - last_growth > (int64_t)STALL_MINUTES * 60000)
            return fail(ERR_IMAGE_PULL_FAILED, "nothing has arrived for %d minutes", STALL_MINUTES);
        unpack_progress(unpacking, "downloading", reference, bytes);
    }
    return 0;
}

static int explain_failure(const char *log)
{
    const char *start = strstr(log, "level=fatal msg=");
    start = start ? start + strlen("level=fatal msg=") : log;
    scoped_free char *said = text_escape(start, strcspn(start, "\n"), "");
    error_set(ERR_IMAGE_PULL_FAILED, "skopeo says: %.1500s", said);
    return fail_hint("Check the name and the network. A private registry needs `skopeo login`.");
}

int image_download(const struct store *store, const struct draft *draft, const char *name,
                   const char *reference, struct unpacking *unpacking)
{
    scoped_free char *from = text_format("docker://%s", reference);
    scoped_free char *to = text_format("dir:%s/%s/%s", store->path, draft->path, name);
    const char *argv[] = {"skopeo", "copy", "--quiet", from, to, NULL};
    scoped(process_clear) struct process skopeo = {0};
    if (process_start(&(struct program){.argv = argv}, &skopeo) < 0) {
        if (!error_is(ERR_COMMAND_NOT_FOUND))
            return fail_as(ERR_IMAGE_PULL_FAILED);
        error_set(ERR_SKOPEO_MISSING, "pulling needs skopeo, which is not in PATH");
        return fail_hint("Install it (apt install skopeo, dnf install skopeo), or give the output "
                         "of `docker save` to `spacerun image import`.");
    }
    if (watch(&skopeo, draft, name, reference, unpacking) < 0)
        return -1;
    int status = process_finish(&skopeo);
    if (status < 0)
        return fail_as(ERR_IMAGE_PULL_FAILED);
    return status == 0 ? 0 : explain_failure(skopeo.err.text);
}
