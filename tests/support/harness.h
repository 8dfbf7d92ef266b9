/* What most tests need: memory, folders and files. None of it depends on Criterion, so a fault in
 * setting a test up prints its reason and aborts. */
#ifndef TESTS_SUPPORT_HARNESS_H
#define TESTS_SUPPORT_HARNESS_H

#include "base/file.h"

_Noreturn void give_up(const char *format, ...) PRINTF_LIKE(1, 2);

/* One for the process, which under Criterion is one test. It is freed at exit. */
Arena *test_arena(void);

/* A new, empty folder under $TMPDIR or /tmp, removed with all it holds when the arena is freed. */
const char *temporary_folder(Arena *arena);

/* Each writes `folder`/`name`, making any folders on the way, and returns that path. */
const char *put_file(Arena *arena, const char *folder, const char *name, Bytes content);
const char *put_text(Arena *arena, const char *folder, const char *name, const char *text);

Bytes get_file(Arena *arena, const char *path); /* followed by a NUL */

#endif
