/* Runs a part of the verifier on a scene that a test has set in namespaces of its own. */
#pragma once

#include <criterion/criterion.h>
#include <sched.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/stat.h>
#include <sys/wait.h>

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/verify/verify.h"

/* Criterion's assertions do not work in a child. */
#define NEED(condition) ((condition) ? (void)0 : (perror(#condition), _exit(1)))

/* Makes the folders above it too. */
static inline void put_file(const char *path, const char *text)
{
    scoped_free char *above = text_copy(path);
    for (char *slash = above; (slash = strchr(slash, '/')); *slash++ = '/') {
        *slash = '\0';
        mkdir(above, 0700);
    }
    scoped_fd file = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);
    NEED(write_all(file, text, strlen(text)) == 0);
}

static inline void enter_scene(void)
{
    scoped_free char *user = text_format("0 %u 1", geteuid());
    scoped_free char *group = text_format("0 %u 1", getegid());
    NEED(unshare(CLONE_NEWUSER | CLONE_NEWNS | CLONE_NEWNET) == 0);
    NEED(write_existing_at(AT_FDCWD, "/proc/self/setgroups", "deny") == 0);
    NEED(write_existing_at(AT_FDCWD, "/proc/self/uid_map", user) == 0);
    NEED(write_existing_at(AT_FDCWD, "/proc/self/gid_map", group) == 0);
    NEED(mount("scene", "/tmp", "tmpfs", 0, "size=1m") == 0 && chdir("/tmp") == 0);
}

/*
 * `scene` runs in a child: as root of a user namespace, in an empty network and an empty folder of
 * 1 MiB. `wanted` is the messages of the checks whose names hold `check`, with "; " between them.
 */
static inline void expect_findings(void (*scene)(const void *detail, json_t *findings),
                                   const void *detail, const char *check, const char *wanted)
{
    int ends[2], status;
    cr_assert_eq(pipe2(ends, O_CLOEXEC), 0);
    pid_t child = fork();
    if (child == 0) {
        json_t *findings = json_array();
        enter_scene();
        scene(detail, findings);
        for (size_t i = 0, shown = 0; i < json_array_size(findings); i++) {
            const json_t *found = json_array_get(findings, i);
            if (strstr(json_string_value(json_object_get(found, "check")), check))
                dprintf(ends[1], "%s%s", shown++ ? "; " : "",
                        json_string_value(json_object_get(found, "message")));
        }
        _exit(0);
    }
    close(ends[1]);
    scoped_free char *found = read_all(ends[0], 1 << 16, NULL);
    close(ends[0]);
    /* Not an assertion, which would count as a mutant that was noticed. */
    if (child < 0 || waitpid(child, &status, 0) != child || status != 0)
        abort();
    cr_expect_str_eq(found, wanted, "found '%s', not '%s'", found, wanted);
}
