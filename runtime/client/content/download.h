#pragma once

#include "runtime/client/content/unpack.h"
#include "runtime/host/store/content.h"

/*
 * Has skopeo copy an image into the draft's folder `name`, in its dir: format, under the size limit
 * of the unpacking that will follow.
 */
int image_download(const struct store *store, const struct draft *draft, const char *name,
                   const char *reference, struct unpacking *unpacking);
