/* JSON that people or their tools have saved. */
#ifndef REPORT_JSON_FILE_H
#define REPORT_JSON_FILE_H

#include <jansson.h>

#include "base/arena.h"

/* The value lives as long as the arena. A byte order mark is skipped. A key that stands twice is
 * refused, and so is a NUL in a string. */
Status json_file_read(Arena *arena, const char *path, size_t limit, json_t **value, Error *error);

#endif
