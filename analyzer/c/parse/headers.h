/* The headers that a model may include with no include path: dtypec's own, and as much of the
 * standard ones as the evaluator knows. They lie in a folder that is not on any disk. */
#ifndef ANALYZER_C_PARSE_HEADERS_H
#define ANALYZER_C_PARSE_HEADERS_H

#include <stdbool.h>

#define HEADER_FOLDER "/<dtypec>"

typedef struct {
    const char *path, *text;
} Header;

extern const Header built_in_headers[]; /* a NULL path ends them */

bool header_is_built_in(const char *path);

#endif
