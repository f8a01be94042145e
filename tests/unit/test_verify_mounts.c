/* The verifier, given a mountinfo that differs from the plan in one thing. */
#include "tests/unit/findings.h"

#define ROOT_LINE "1 0 0:1 / / ro,nosuid,nodev - tmpfs none rw\n"
#define SEALED "ro,nosuid,nodev,noexec"

struct mount_case {
    struct planned_mount planned; /* its device and inode are added to the true ones */
    const char *line, *wanted;    /* the line from its options on, or NULL for none */
};

static void one_mount(const void *detail, json_t *findings)
{
    const struct mount_case *given = detail;
    struct stat place;
    put_file("root/m", "");
    NEED(stat("root/m", &place) == 0);
    struct planned_mount planned = given->planned;
    planned.target = planned.target ? planned.target : "/m";
    planned.source = "/source";
    planned.device += place.st_dev;
    planned.inode += place.st_ino;
    planned.size = planned.size ? planned.size : 1 << 20;
    put_file("mountinfo",
             given->line ? text_format(ROOT_LINE "2 1 0:2 / /m %s\n", given->line) : ROOT_LINE);
    struct expectation expected = {.plan = &(struct plan){.mounts = &planned, .mount_count = 1}};
    verify_mounts(&(struct inspection){&expected, AT_FDCWD, findings});
}

Test(verify_mounts, names_each_difference)
{
    static const struct mount_case cases[] = {
        {{.no_exec = true}, SEALED " - ext4", ""},
        {{.no_exec = true}, "rw,nosuid,nodev,noexec - ext4", "/m is not mounted ro"},
        {{.no_exec = true}, "ro,nodev,noexec - ext4", "/m is not mounted nosuid"},
        {{.no_exec = true}, "ro,nosuid,noexec - ext4", "/m is not mounted nodev"},
        {{.no_exec = true}, "ro,nosuid,nodev - ext4", "/m is not mounted noexec"},
        {{.writable = true}, "rw,nosuid,nodev - ext4", ""},
        {{.writable = true}, SEALED " - ext4", "/m is not mounted rw"},
        {{.kind = MOUNT_DEVICE}, "ro,nosuid - devtmpfs", ""},
        {{0}, SEALED " shared:7 - ext4", "/m shares mount events with another namespace"},
        {{0}, SEALED " master:7 - ext4", "/m shares mount events with another namespace"},
        {{.inode = 1}, SEALED " - ext4", "/m is not /source"},
        {{.device = 1}, SEALED " - ext4", "/m is not /source"},
        {{.kind = MOUNT_DEVICE, .inode = 1}, SEALED " - devtmpfs", "/m is not /source"},
        {{.kind = MOUNT_TMPFS, .size = 1 << 19}, SEALED " - tmpfs", "/m is larger than its limit"},
        {{0}, NULL, "/m is not mounted"},
        {{0}, SEALED, "a line of its mountinfo is unreadable; /m is not mounted"},
        {{.kind = MOUNT_INHERITED, .target = "/other"},
         SEALED " - ext4",
         "/m is mounted (ext4), and is not in the plan"},
    };
    for (size_t i = 0; i < COUNT(cases); i++)
        expect_findings(one_mount, &cases[i], "mounts", cases[i].wanted);
}

Test(verify_mounts, names_each_type_that_is_not_the_planned_one)
{
    static const struct {
        enum mount_kind kind;
        const char *type;
    } kinds[] = {{MOUNT_DEVPTS, "devpts"}, {MOUNT_HIDDEN, "tmpfs"},  {MOUNT_OVERLAY, "overlay"},
                 {MOUNT_PROC, "proc"},     {MOUNT_QUEUES, "mqueue"}, {MOUNT_SEALED, "proc"},
                 {MOUNT_TMPFS, "tmpfs"}};
    for (size_t i = 0; i < COUNT(kinds); i++) {
        scoped_free char *right = text_format(SEALED " - %s", kinds[i].type);
        scoped_free char *wanted = text_format("/m is ext4, not %s", kinds[i].type);
        struct mount_case given = {.planned.kind = kinds[i].kind, .line = right};
        expect_findings(one_mount, &given, "mounts", "");
        given.line = SEALED " - ext4";
        expect_findings(one_mount, &given, "mounts", wanted);
    }
}
