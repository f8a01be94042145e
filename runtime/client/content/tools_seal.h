#pragma once

/*
 * Readies a volume for sharing, once its filler has ended: all of it readable, no setuid bit, and
 * no FIFO or socket, which would join the spaces that mount it even though the mount is read-only.
 * Then writes the marker, after everything else has reached the disk.
 */
int tools_seal(int root, const char *key);
