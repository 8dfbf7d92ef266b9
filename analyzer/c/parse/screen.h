/* Refuses includes on which the C parser would hang or fill memory. */
#ifndef ANALYZER_C_PARSE_SCREEN_H
#define ANALYZER_C_PARSE_SCREEN_H

#include "base/file.h"

enum { MAX_MODEL_FILE_BYTES = 64 << 20 };

/* Looks at what a model file plainly includes, from beside it, by an absolute path or through an -I
 * among the flags, and so on. It does not preprocess, so what it misses is left to the parser's
 * limits. */
Status screen_source(Arena *arena, const char *path, Bytes source, Strings flags, Error *error);

#endif
