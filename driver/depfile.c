#include "driver/depfile.h"

#include <string.h>

#include "base/file.h"
#include "base/text.h"

/* As GCC spells a path, which is what Make, Ninja and CMake all read. */
static Status write_path(Text *text, const char *path, Error *error) {
    if (strpbrk(path, "\n\r\t\\"))
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "a depfile cannot name %s, which has a line break, tab or backslash", path);
    for (; *path; path++) {
        text_put(text, *path == '$' ? "$" : strchr(" #", *path) ? "\\" : "");
        text_append(text, path, 1);
    }
    return DTYPEC_OK;
}

Status depfile_write(Arena *arena, const char *path, const char *target, Strings inputs,
                     Error *error) {
    Text text = {arena};
    TRY(write_path(&text, target, error));
    text_put(&text, ":");
    for (int i = 0; i < inputs.count; i++) {
        text_put(&text, " \\\n  ");
        TRY(write_path(&text, inputs.items[i], error));
    }
    /* An empty rule for each, or Make would stop at one that has been deleted. */
    for (int i = 0; i < inputs.count; i++) {
        text_put(&text, "\n");
        TRY(write_path(&text, inputs.items[i], error));
        text_put(&text, ":");
    }
    text_put(&text, "\n");
    return file_write(arena, path, &(Bytes){text.bytes, text.length}, 1, error);
}
