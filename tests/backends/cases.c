#include "tests/backends/cases.h"

#include <string.h>

#include "base/text.h"
#include "tests/support/graph_text.h"

const char *case_text(Arena *arena, const Case *item, const char *dtype) {
    Text pattern = {arena}, text = {arena};
    text_put(&pattern, item->statements);
    for (const char *rest = item->results; rest && *rest; rest += strspn(rest, "; ")) {
        int length = (int)strcspn(rest, ";");
        text_format(&pattern, "; output(%.*s, \"%.*s\")", length, rest, length, rest);
        rest += length;
    }
    for (const char *next = pattern.bytes; *next; next++)
        text_append(&text, *next == '$' ? dtype : next, *next == '$' ? strlen(dtype) : 1);
    return text.bytes;
}

const char *compare_case(Arena *arena, const Case *item, dtypec_device device) {
    Text faults = {arena};
    for (const char *rest = item->dtypes; *rest; rest += strspn(rest, " ")) {
        Arena *scratch = arena_child(arena);
        const char *dtype = arena_string(scratch, rest, strcspn(rest, " "));
        rest += strlen(dtype);
        Comparison comparison = {graph_of(scratch, "%s", case_text(scratch, item, dtype)),
                                 item->agreement, item->values, item->runs};
        const char *fault = compare_with_reference(scratch, &comparison, device);
        if (fault)
            text_format(&faults, "%s, in %s:\n%s", item->name, dtype, fault);
        arena_free(scratch);
    }
    return faults.bytes;
}
