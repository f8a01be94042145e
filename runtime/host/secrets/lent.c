#include "runtime/host/secrets/lent.h"

#include <dirent.h>
#include <poll.h>
#include <stdio.h>
#include <sys/random.h>
#include <sys/socket.h>

#include "policy/grant.h"
#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"

#define FOLDER "lenders"
#define READY_PATIENCE_MS 2000 /* and that much more in each round, for a slow link */
#define ROUNDS 4

const char *lent_name(const json_t *spec)
{
    const char *name = json_string_value(json_array_get(json_object_get(spec, "env"), 0));
    const char *hash = name ? text_after(name, LENT_PREFIX) : NULL;
    return text_made_of(hash, LOWER_HEX, 32, 32) ? name : NULL;
}

static char *mark_of(const char *name)
{
    return text_format("stale-%s", name + strlen(LENT_PREFIX));
}

bool lent_mark_stale(int space_dir, const char *name)
{
    scoped_free char *mark = mark_of(name);
    scoped_fd file = openat(space_dir, mark, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
    return file >= 0 || errno != EEXIST;
}

void lent_mark_fresh(int space_dir, const char *name)
{
    scoped_free char *mark = mark_of(name);
    unlinkat(space_dir, mark, 0);
}

bool lent_is_stale(int space_dir, const char *name)
{
    scoped_free char *mark = mark_of(name);
    return faccessat(space_dir, mark, F_OK, 0) == 0;
}

/* It gets its name once it listens, since a borrower removes a socket that refuses. */
int lender_open(const struct store *store, struct lender *lender)
{
    uint64_t salt;
    if ((lender->folder = store_folder(store, FOLDER)) < 0)
        return -1;
    if (getrandom(&salt, sizeof salt, GRND_INSECURE) < 0)
        return fail_errno(ERR_REMOTE_FAILED, "cannot name a socket");
    text_put(lender->name, sizeof lender->name, "%016llx", (unsigned long long)salt);
    scoped_free char *draft = text_format(".%s", lender->name);
    struct sockaddr_un address = socket_address_at(lender->folder, draft);
    scoped_fd fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof address) < 0 ||
        listen(fd, SOMAXCONN) < 0 ||
        renameat(lender->folder, draft, lender->folder, lender->name) < 0) {
        error_set_errno(ERR_STORE_WRITE_FAILED, "cannot make a socket in %s/" FOLDER, store->path);
        unlinkat(lender->folder, draft, 0);
        return -1;
    }
    lender->listener = fd_take(&fd);
    return 0;
}

void lender_close(struct lender *lender)
{
    if (lender->listener >= 0)
        unlinkat(lender->folder, lender->name, 0);
    fd_close(&lender->listener);
    fd_close(&lender->folder);
}

enum loan {
    LOAN_REFUSED,
    LOAN_BUSY, /* with another key, or its ssh client is suspended */
    LOAN_PRINTED,
};

static enum loan borrow_from(int folder, const char *lender, const char *name, int patience_ms)
{
    struct sockaddr_un address = socket_address_at(folder, lender);
    scoped_fd fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
    if (connect(fd, (struct sockaddr *)&address, sizeof address) < 0) {
        if (errno == ECONNREFUSED)
            unlinkat(folder, lender, 0);
        return LOAN_REFUSED;
    }
    if (wait_for_fd(fd, POLLIN, patience_ms) <= 0)
        return LOAN_BUSY;
    char key[GRANT_MAX_SECRET];
    if (recv(fd, key, sizeof key, 0) <= 0 || send(fd, name, strlen(name), MSG_NOSIGNAL) < 0 ||
        wait_for_fd(fd, POLLIN, -1) <= 0)
        return LOAN_REFUSED;
    ssize_t length = recv(fd, key, sizeof key, 0);
    bool printed = length > 0 && write_all(STDOUT_FILENO, key, (size_t)length) == 0;
    explicit_bzero(key, sizeof key);
    return printed ? LOAN_PRINTED : LOAN_REFUSED;
}

/* One lender at a time, so that the user's command runs once. The supervisor keeps the deadline. */
int lent_borrow(const char *name)
{
    DIR *folder = opendir("../../" FOLDER);
    if (!folder)
        return EXIT_FAILURE;
    enum loan best = LOAN_BUSY;
    for (int round = 1; round <= ROUNDS && best == LOAN_BUSY; round++) {
        best = LOAN_REFUSED;
        rewinddir(folder);
        for (const struct dirent *entry; best != LOAN_PRINTED && (entry = readdir(folder));) {
            enum loan loan = entry->d_name[0] == '.' ? LOAN_REFUSED
                                                     : borrow_from(dirfd(folder), entry->d_name,
                                                                   name, round * READY_PATIENCE_MS);
            best = loan > best ? loan : best;
        }
    }
    closedir(folder);
    return best == LOAN_PRINTED ? EXIT_SUCCESS : EXIT_FAILURE;
}
