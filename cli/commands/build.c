/* dtypec build */
#include "cli/checker.h"
#include "cli/commands/unsupported.h"
#include "formats/dtg.h"

Status command_build(Invocation *invocation, Error *error) {
    Checker checker;
    Graphs graphs;
    TRY(checker_begin(&checker, invocation, error));
    TRY(checker_sole_graph(&checker, &graphs, error));
    warn_of_unsupported(invocation->arena, graphs);
    Bytes encoded = dtg_encode_model(invocation->arena, graphs);
    TRY(checker_write_depfile(&checker, error));
    return file_write(invocation->arena, invocation->arguments.output, &encoded, 1, error);
}
