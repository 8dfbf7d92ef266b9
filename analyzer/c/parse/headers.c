#include "analyzer/c/parse/headers.h"

#include <string.h>

// clang-format off
#define STANDARD_HEADERS(X) \
    X(__define) X(assert) X(ctype) X(float) X(inttypes) X(limits) X(math) X(stdalign) X(stdarg) \
    X(stdbool) X(stddef) X(stdint) X(stdio) X(stdlib) X(stdnoreturn) X(string) X(strings)
// clang-format on

#define DECLARE(name) extern const char dtypec_header_##name[];
#define ROW(name) {HEADER_FOLDER "/" #name ".h", dtypec_header_##name},

STANDARD_HEADERS(DECLARE)
DECLARE(model)
DECLARE(dtype)

const Header built_in_headers[] = {
    {HEADER_FOLDER "/dtypec/model.h", dtypec_header_model},
    {HEADER_FOLDER "/dtypec/dtype.h", dtypec_header_dtype},
    STANDARD_HEADERS(ROW){0},
};

bool header_is_built_in(const char *path) {
    return strncmp(path, HEADER_FOLDER, strlen(HEADER_FOLDER)) == 0;
}
