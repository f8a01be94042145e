/* A plan travels as one file: its three kinds of struct as they are, then each of their texts. */
#include "runtime/sandbox/rootfs/delivery.h"

#include <stdio.h>
#include <sys/mman.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/wire/startup.h"

static void put_text(char **text, void *out)
{
    fwrite(*text, strlen(*text) + 1, 1, out);
}

static void take_text(char **text, void *context)
{
    char **rest = context;
    *text = *rest;
    *rest += strlen(*rest) + 1;
}

static int write_plan(int file, struct plan plan)
{
    scoped_free char *bytes = NULL;
    size_t length;
    FILE *out = open_memstream(&bytes, &length);
    if (!out)
        return -1;
    fwrite(&plan, sizeof plan, 1, out);
    fwrite(plan.mounts, sizeof *plan.mounts, plan.mount_count, out);
    fwrite(plan.entries, sizeof *plan.entries, plan.entry_count, out);
    plan_each_text(&plan, put_text, out);
    bool failed = ferror(out);
    return fclose(out) != 0 || failed ? -1 : write_all(file, bytes, length);
}

int plan_send(int channel, const struct plan *plan)
{
    scoped_fd file = memfd_create("plan", MFD_CLOEXEC);
    const int fds[] = {file, plan->owned_image};
    /* A builder that has ended has left its reason in the channel. */
    if (file < 0 || write_plan(file, *plan) < 0 ||
        (message_send(channel, STARTUP_PLAN, NULL, 0, fds, plan->owned_image > 0 ? 2 : 1) < 0 &&
         errno != EPIPE))
        return fail_errno(ERR_SANDBOX_FAILED, "cannot hand the plan to its builder");
    return 0;
}

/* Sources in that mount are named by its descriptor, which has another number here. */
static void renumber_image(struct plan *plan, int image)
{
    scoped_free char *before = text_format("%s/", FD_PATH(plan->owned_image));
    for (size_t i = 0; i < plan->mount_count; i++) {
        char **source = &plan->mounts[i].source;
        const char *rest = *source ? text_after(*source, before) : NULL;
        if (rest)
            *source = text_format("%s/%s", FD_PATH(image), rest);
    }
    plan->owned_image = image;
}

int plan_receive(int channel, struct plan *plan)
{
    scoped(message_close) struct message message = {0};
    char *rest = MAP_FAILED;
    if (message_receive(channel, &message, NULL, 0) > 0 && message.fd_count > 0)
        rest = mmap(NULL, (size_t)lseek(message.fds[0], 0, SEEK_END), PROT_READ | PROT_WRITE,
                    MAP_SHARED | MAP_POPULATE, message.fds[0], 0);
    if (rest == MAP_FAILED)
        return fail_errno(ERR_SANDBOX_FAILED, "the builder got no plan");
    *plan = *(struct plan *)rest;
    plan->mounts = (struct planned_mount *)(rest + sizeof *plan);
    plan->entries = (struct planned_entry *)(plan->mounts + plan->mount_count);
    rest = (char *)(plan->entries + plan->entry_count);
    plan_each_text(plan, take_text, &rest);
    if (plan->owned_image > 0)
        renumber_image(plan, fd_take(&message.fds[1]));
    return 0;
}
