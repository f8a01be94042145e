/* Runs in the unpack helper only, once it is confined. Errors carry a code from helper.h. */
#pragma once

#include <stdbool.h>

#include "runtime/wire/unpack.h"

/* Copies `from` to `to` with gzip, zstd, xz or bzip2 undone. */
int decompress_stream(int from, int to);

/* Extracts the plain tar on `from` beneath `root`, and reads `from` to its end. */
int extract_tar(int from, int root, bool is_layer, struct unpack_amount cap,
                struct unpack_report *report);
