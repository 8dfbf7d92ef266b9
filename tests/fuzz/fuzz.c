#include "tests/fuzz/fuzz.h"

#include <stdio.h>

#include "codegen/plan/plan.h"
#include "formats/dtg.h"

typedef struct {
    const FuzzTarget *target;
    Bytes input;
    Arena arena;
    bool taken;
} Trial;

static Status feed(void *context, Error *error) {
    (void)error;
    Trial *trial = context;
    const char *copy = arena_copy(&trial->arena, trial->input.bytes, trial->input.length);
    trial->taken = trial->target->feed(&trial->arena, (Bytes){copy, trial->input.length});
    return DTYPEC_OK;
}

bool fuzz_once(const FuzzTarget *target, Bytes input) {
    Trial trial = {target, input};
    Error error;
    if (guard(feed, &trial, &error))
        give_up("%s bailed: %s", target->name, error.message);
    arena_free(&trial.arena);
    return trial.taken;
}

/* Not put_file, which waits for the disk. */
const char *fuzz_file(Arena *arena, const char *name, Bytes content) {
    static const char *folder;
    if (!folder)
        folder = temporary_folder(test_arena());
    const char *path = arena_format(arena, "%s/%s", folder, name);
    (void)remove(path);
    FILE *file = fopen(path, "wb");
    if (!file || fwrite(content.bytes, 1, content.length, file) != content.length || fclose(file))
        give_up("cannot write %s", path);
    return path;
}

bool was_taken(Status status, const Error *error) {
    if (status && (status == DTYPEC_OUT_OF_MEMORY || error->status != status || !error->message[0]))
        give_up("a refusal with status %d says: %s", (int)status, error->message);
    return !status;
}

void expect_usable_graph(Arena *arena, const Graph *graph) {
    Error error;
    Graph *loaded;
    if (dtg_decode(arena, dtg_encode(arena, graph), &loaded, &error))
        give_up("%s was saved, but: %s", graph->name, error.message);
    Plan *plan;
    (void)was_taken(plan_build(arena, graph, target_for_cpu(), &plan, &error), &error);
    (void)was_taken(plan_build(arena, loaded, target_for_cuda(90), &plan, &error), &error);
}

void expect_usable_variant(Arena *arena, const Variant *variant) {
    if (variant->failed || !variant->graph)
        return;
    Error error;
    if (graph_finish(variant->graph, &error))
        give_up("%s has no error, but: %s", variant->name, error.message);
    expect_usable_graph(arena, variant->graph);
}

void expect_clear_diagnostics(Diagnostics diagnostics) {
    for (int i = 0; i < diagnostics.count; i++)
        PROMISE(diagnostics.items[i].message[0] && diagnostics.items[i].span.location.file);
}
