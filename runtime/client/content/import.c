#include "runtime/client/content/import.h"

#include <sha2.h>
#include <stdio.h>
#include <sys/stat.h>

#include "runtime/base/clock.h"
#include "runtime/base/io.h"
#include "runtime/base/scope.h"
#include "runtime/base/text.h"
#include "runtime/client/content/download.h"
#include "runtime/client/content/manifest.h"
#include "runtime/client/content/unpack.h"

#define QUIET_MS 1000
#define MOST_OPEN_FOLDERS 64

struct import {
    const struct store *store;
    struct import_options options;
    char name[REFERENCE_SIZE]; /* may be empty */
    struct draft draft;
    struct unpacking unpacking;
    bool pulled;
};
#define IMPORT_INIT .draft = DRAFT_INIT, .unpacking = {.target = -1, .empty = -1}

static void import_close(struct import *import)
{
    fd_close(&import->unpacking.target);
    fd_close(&import->unpacking.empty);
    json_decref(import->unpacking.open_folders);
    draft_end(&import->draft);
}

static int make_folder(const struct draft *draft, const char *name)
{
    scoped_fd folder = mkdirat(draft->dir, name, 0700) < 0 ? -1 : open_dir_at(draft->dir, name);
    if (folder < 0 || fchmod(folder, 0755) < 0)
        return fail_errno(ERR_STORE_WRITE_FAILED, "cannot make %s/%s", draft->path, name);
    return fd_take(&folder);
}

static int import_begin(struct import *import, const char *name)
{
    if ((name && reference_canonical(name, import->name) < 0) ||
        draft_begin(import->store, &import->draft) < 0)
        return -1;
    import->unpacking.max_bytes = import->options.max_bytes;
    import->unpacking.next_progress_ms =
        import->options.quiet ? INT64_MAX : monotonic_ms() + QUIET_MS;
    import->unpacking.empty = make_folder(&import->draft, "empty");
    return import->unpacking.empty < 0 ? -1 : 0;
}

static int begin_root(struct import *import, bool is_layer)
{
    struct unpacking *unpacking = &import->unpacking;
    fd_close(&unpacking->target);
    unpacking->is_layer = is_layer;
    unpacking->used = (struct unpack_amount){0};
    unpacking->streamed = 0;
    json_decref(unpacking->open_folders);
    unpacking->open_folders = json_object();
    return unpacking->target = make_folder(&import->draft, "root");
}

static json_t *publish(struct import *import, const char *id, json_t *own_names, json_t *env)
{
    json_auto_t *names = *import->name ? json_pack("[s]", import->name) : json_incref(own_names);
    json_auto_t *open_folders = json_array();
    const char *path;
    json_t *noted;
    json_object_foreach (import->unpacking.open_folders, path, noted)
        if (json_array_size(open_folders) < MOST_OPEN_FOLDERS)
            json_array_append_new(open_folders, json_string(path));
    return image_publish(import->store, &import->draft, id, names, env, open_folders,
                         import->pulled);
}

static int unpack_layer(struct import *import, int folder, const json_t *layer, const char *what)
{
    const char *path = json_string_value(json_object_get(layer, "path"));
    scoped_fd blob = blob_open(folder, path, json_string_value(json_object_get(layer, "digest")));
    char found[DIGEST_LENGTH + 1];
    if (blob < 0 || unpack_tar(&import->unpacking, blob, what, found) < 0)
        return -1;
    return digest_check("its tar", json_string_value(json_object_get(layer, "diffId")), found);
}

/* Takes over `manifest`, which may be NULL after an error. */
static json_t *unpack_layers(struct import *import, int folder, json_t *taken)
{
    json_auto_t *manifest = taken;
    if (!manifest || begin_root(import, true) < 0)
        return NULL;
    const json_t *layers = json_object_get(manifest, "layers");
    for (size_t i = 0; i < json_array_size(layers); i++) {
        scoped_free char *what = text_format("layer %zu of %zu", i + 1, json_array_size(layers));
        if (unpack_layer(import, folder, json_array_get(layers, i), what) < 0) {
            error_add_context("%s", what);
            return NULL;
        }
    }
    return publish(import, json_string_value(json_object_get(manifest, "id")),
                   json_object_get(manifest, "names"), json_object_get(manifest, "env"));
}

static json_t *import_folder(struct import *import, int folder)
{
    return unpack_layers(import, folder,
                         manifest_read(folder, *import->name ? import->name : NULL));
}

/* Only its content tells a saved image from a root filesystem, so it is extracted first. */
static json_t *import_archive(struct import *import, int source)
{
    char digest[DIGEST_LENGTH + 1], id[DIGEST_LENGTH + 1];
    if (begin_root(import, false) < 0 ||
        unpack_tar(&import->unpacking, source, "the archive", digest) < 0)
        return NULL;
    if (folder_holds_image(import->unpacking.target)) {
        scoped_fd folder = fd_take(&import->unpacking.target);
        if (renameat(import->draft.dir, "root", import->draft.dir, "archive") == 0)
            return import_folder(import, folder);
        error_set_errno(ERR_STORE_WRITE_FAILED, "cannot move the extracted archive");
        return NULL;
    }
    /* Other ids are digests of JSON, which this is not, so the two kinds never meet. */
    scoped_free char *identity = text_format("rootfs sha256:%s", digest);
    json_auto_t *env = json_object();
    return publish(import, SHA256Data((uint8_t *)identity, strlen(identity), id), NULL, env);
}

static json_t *import_path(struct import *import, const char *path)
{
    scoped_fd source = text_equal(path, "-") ? fcntl(STDIN_FILENO, F_DUPFD_CLOEXEC, 3)
                                             : open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    struct stat status;
    if (source < 0 || fstat(source, &status) < 0) {
        error_set_errno(ERR_IMAGE_UNREADABLE, "cannot open it");
    } else if (isatty(source)) {
        error_set(ERR_IMAGE_UNREADABLE, "it is a terminal");
        error_set_hint("Pipe an archive in, or give its path.");
    } else if (!S_ISDIR(status.st_mode)) {
        return import_archive(import, source);
    } else if (folder_holds_image(source)) {
        return import_folder(import, source);
    } else {
        scoped_free char *word = text_shell_word(path);
        error_set(ERR_IMAGE_INVALID, "this folder is not an OCI layout");
        error_set_hint("For a root filesystem: tar -C %s -c . | spacerun image import - NAME",
                       word);
    }
    return NULL;
}

json_t *image_import(const struct store *store, const char *path, const char *name,
                     struct import_options options)
{
    if (name && strchr(name, '@')) {
        error_set(ERR_INVALID_IMAGE_REFERENCE, "only a pull can name an image by digest");
        error_set_hint("Write NAME or NAME:TAG.");
        return NULL;
    }
    scoped(import_close) struct import import = {store, options, IMPORT_INIT};
    if (import_begin(&import, name) < 0)
        return NULL;
    json_t *image = import_path(&import, path);
    if (!image)
        error_add_context("cannot import %s", text_equal(path, "-") ? "stdin" : path);
    if (!image && error_is(ERR_IMAGE_INVALID) && !last_error()->hint[0])
        error_set_hint("Give an OCI layout, the output of `docker save` or a tar of a root "
                       "filesystem, plain or packed with gzip, zstd, xz or bzip2.");
    return image;
}

static json_t *download_and_unpack(struct import *import)
{
    scoped_fd folder = make_folder(&import->draft, "download");
    if (folder < 0 || image_download(import->store, &import->draft, "download", import->name,
                                     &import->unpacking) < 0)
        return NULL;
    return unpack_layers(import, folder, manifest_read_pulled(folder));
}

json_t *image_pull(const struct store *store, const char *reference, struct import_options options)
{
    scoped(import_close) struct import import = {store, options, IMPORT_INIT, .pulled = true};
    if (import_begin(&import, reference) < 0)
        return NULL;
    /* What a digest names cannot have changed. */
    json_t *image = strchr(import.name, '@') ? image_describe(store, import.name) : NULL;
    if (!image && !(image = download_and_unpack(&import)))
        error_add_context("cannot pull %s", import.name);
    return image;
}
