/* From the typed graph to the primitives of value.h. */
#ifndef CODEGEN_LOWER_LOWER_H
#define CODEGEN_LOWER_LOWER_H

#include "codegen/ir/tensor_layout.h"
#include "codegen/ir/value.h"
#include "codegen/target.h"

/* Whether a composite should stay whole for this Target, which has a call for it. */
bool has_own_lowering(const Node *composite, const void *target);

/* Ops that cannot run are DTYPEC_UNSUPPORTED, with their names and places in the message. */
Status lower_graph(Arena *arena, const Graph *graph, Target target, const Layouts *layouts,
                   IrProgram **program, Error *error);

#endif
