/* dtypec emit */
#include "runtime/emit.h"

#include "cli/checker.h"
#include "cli/console.h"
#include "cli/progress.h"
#include "formats/dtg.h"
#include "formats/foreign_file.h"

static const EmitTarget targets[] = {
    [TARGET_CUDA] = EMIT_CUDA,
    [TARGET_PTX] = EMIT_PTX,
    [TARGET_C] = EMIT_C,
    [TARGET_PLAN] = EMIT_PLAN,
};

static Status load_graph(Invocation *invocation, const Graph **graph, Error *error) {
    const char *path = invocation->arguments.files.items[0];
    Graphs graphs;
    if (is_dtg_path(path)) {
        TRY(dtg_read_model(invocation->arena, path, &graphs, error));
    } else {
        Checker checker;
        TRY(checker_begin(&checker, invocation, error));
        TRY(checker_sole_graph(&checker, &graphs, error));
    }
    int rank = (int)invocation->arguments.rank, world_size = graphs.items[0]->world_size;
    if (rank >= world_size)
        return FAIL(error, DTYPEC_BAD_INPUT, "there is no rank %d: the model has %d", rank,
                    world_size);
    *graph = graphs.items[graphs.count > 1 ? rank : 0];
    return DTYPEC_OK;
}

Status command_emit(Invocation *invocation, Error *error) {
    const Arguments *arguments = &invocation->arguments;
    const Graph *graph;
    TRY(load_graph(invocation, &graph, error));
    Bytes text;
    progress_begin("compiling");
    TRY(emit_graph(invocation->arena, graph, targets[arguments->target], arguments->arch, &text,
                   error));
    if (arguments->output)
        return file_write(invocation->arena, arguments->output, &text, 1, error);
    return console_print_bytes(text, error);
}
