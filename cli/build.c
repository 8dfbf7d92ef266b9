/* dtypec build */
#include "cli/checker.h"
#include "cli/depfile.h"
#include "graph/dtg.h"

Status command_build(Invocation *invocation, Error *error) {
    Checker checker;
    const Graph *graph;
    TRY(checker_begin(&checker, invocation, error));
    TRY(checker_sole_graph(&checker, &graph, error));
    Bytes encoded = dtg_encode(invocation->arena, graph);
    TRY(depfile_write(&checker, error));
    return file_write(invocation->arena, invocation->arguments.output, &encoded, 1, error);
}
