#include "cli/commands/unsupported.h"

#include "cli/console.h"
#include "graph/unsupported.h"

static void say_each(Arena *arena, UnsupportedList ops, const char *heading) {
    for (int i = 0; i < ops.count; i++)
        console_say(arena, "%s %s", heading, unsupported_string(arena, ops.items[i]));
}

void warn_of_unsupported(Arena *arena, Graphs graphs) {
    say_each(arena, unsupported_find(arena, graphs.items, graphs.count), "warning: cannot run");
}

Status refuse_unsupported(Arena *arena, Graphs graphs, const Job *job, Error *error) {
    UnsupportedList ops = unsupported_find(arena, graphs.items, graphs.count);
    if (!ops.count)
        return DTYPEC_OK;
    if (ops.count == 1)
        return FAIL(error, DTYPEC_UNSUPPORTED, "cannot run %s",
                    unsupported_string(arena, ops.items[0]));
    if (!job_rank(job))
        say_each(arena, ops, "note: cannot run");
    return FAIL(error, DTYPEC_UNSUPPORTED, "%d ops cannot run", ops.count);
}
