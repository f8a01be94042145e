#include "runtime/client/space/terminfo.h"

#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/space/home.h"
#include "runtime/client/space/login.h"

#define DESCRIPTION_LIMIT 32768 /* as in term(5) */
#define INLINE "hex:"

struct description {
    char *path, *bytes;
    size_t length;
};

static void description_free(struct description *description)
{
    free(description->path);
    free(description->bytes);
}

static bool is_name(const char *terminal)
{
    return terminal && text_made_of(terminal, LETTERS DIGITS "+-._", 1, 128) && *terminal != '.';
}

/* Only a compiled description goes in, whatever else the variables may point at. */
static bool keep_if_compiled(struct description *found)
{
    if (found->bytes && found->length >= 12 &&
        (memcmp(found->bytes, "\032\001", 2) == 0 || memcmp(found->bytes, "\036\002", 2) == 0))
        return true;
    free(pointer_take(&found->bytes));
    return false;
}

static bool decode(const char *digits, struct description *found)
{
    found->length = strlen(digits) / 2;
    found->bytes = allocate(found->length + 1, 1);
    for (size_t i = 0; i < found->length; i++)
        found->bytes[i] = (char)strtol((char[]){digits[2 * i], digits[2 * i + 1], 0}, NULL, 16);
    return keep_if_compiled(found);
}

/* A tree that was made for a file system without case has the first letter in hex. */
static bool read_from(const char *folder, const char *terminal, struct description *found)
{
    scoped_free char *by_letter = text_format("%s/%c/%s", folder, *terminal, terminal);
    scoped_free char *by_code = text_format("%s/%02x/%s", folder, *terminal, terminal);
    found->bytes = read_file_at(AT_FDCWD, by_letter, DESCRIPTION_LIMIT, &found->length)
                       ?: read_file_at(AT_FDCWD, by_code, DESCRIPTION_LIMIT, &found->length);
    return keep_if_compiled(found);
}

/* In the order of terminfo(5). */
static bool find(const char *terminal, struct description *found)
{
    const char *own = getenv("TERMINFO") ?: "", *digits = text_after(own, INLINE);
    if (digits)
        return decode(digits, found);
    scoped_free char *folders =
        text_format("%s:%s/.terminfo:%s:/etc/terminfo:/lib/terminfo:/usr/share/terminfo", own,
                    getenv("HOME") ?: "", getenv("TERMINFO_DIRS") ?: "");
    for (char *rest = folders, *folder; (folder = strsep(&rest, ":"));)
        if (*folder == '/' && read_from(folder, terminal, found))
            return true;
    return false;
}

static bool system_has(const struct space *space, const char *terminal)
{
    static const char *const folders[] = {"lib/terminfo", "usr/share/terminfo"};
    scoped_fd root = login_open_root(space);
    for (size_t i = 0; i < COUNT(folders); i++) {
        scoped_free char *path = text_format("%s/%c/%s", folders[i], *terminal, terminal);
        scoped_fd file = open_in_root(root, path, O_PATH, 0);
        if (file >= 0)
            return true;
    }
    return false;
}

static int put(void *context)
{
    const struct home *home = context;
    const struct description *found = home->context;
    return home_put(home, found->path, found->bytes, found->length, 0);
}

int terminfo_give(const struct space *space, const char *terminal)
{
    scoped(description_free) struct description found = {0};
    if (!is_name(terminal) || system_has(space, terminal) || !find(terminal, &found))
        return 0;
    found.path = text_format(".terminfo/%c/%s", *terminal, terminal);
    return home_visit(space, put, &found);
}

char *terminfo_as_text(const char *terminal)
{
    scoped(description_free) struct description found = {0};
    if (!is_name(terminal) || !find(terminal, &found))
        return NULL;
    scoped_free char *digits = allocate(found.length + 1, 2);
    text_hex(found.bytes, found.length, digits);
    return text_format(INLINE "%s", digits);
}
