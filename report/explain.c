#include "report/explain.h"

#include <string.h>

extern const char embedded_explanations[];

static const char fence[] = "\n\n```diff\n";

Explanation explain_code(Arena *arena, Code code) {
    const char *heading = arena_format(arena, "\n### %s\n\n", code_traits(code)->name);
    const char *start = strstr(embedded_explanations, heading);
    const char *example = start ? strstr(start, fence) : NULL;
    const char *end = example ? strstr(example, "\n```\n") : NULL;
    if (!end)
        return (Explanation){code_traits(code)->summary};
    start += strlen(heading);
    const char *diff = example + strlen(fence);
    return (Explanation){arena_string(arena, start, (size_t)(example - start)),
                         arena_string(arena, diff, (size_t)(end + 1 - diff))};
}
