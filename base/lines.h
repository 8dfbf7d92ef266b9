/* The lines of a source text. They end in LF, CRLF or CR, as for clang. */
#ifndef BASE_LINES_H
#define BASE_LINES_H

#include "base/file.h"

/* The length of the UTF-8 byte order mark that it starts with, or 0. */
size_t source_mark_length(Bytes source);

/* Whether it looks like UTF-16 or UTF-32. */
bool source_is_wide(Bytes source);

/* Where the line that holds `offset` begins and ends, without a byte order mark or line end. */
size_t source_line_begin(Bytes source, size_t offset);
size_t source_line_end(Bytes source, size_t offset);

typedef ARRAY(size_t) LineStarts; /* at least one */

LineStarts line_starts_index(Arena *arena, Bytes text);
int line_starts_find(const LineStarts *starts, size_t offset); /* counts from 0 */

/* The offset of a byte column in a line that the text has. Both count from 1. A column that is 0 or
 * past the line stands for its end. */
size_t source_offset(Bytes source, const LineStarts *starts, int line, int column);

#endif
