/* file: URIs, as in RFC 8089. */
#ifndef LSP_URI_H
#define LSP_URI_H

#include "base/arena.h"

/* NULL unless it names a file on this machine. */
const char *uri_to_path(Arena *arena, const char *uri);

/* ASCII, whatever bytes the absolute path has. */
const char *uri_from_path(Arena *arena, const char *path);

#endif
