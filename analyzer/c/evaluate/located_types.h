/* Notes the type of each tensor where the source mentions it, for an editor to show. */
#ifndef ANALYZER_C_EVALUATE_LOCATED_TYPES_H
#define ANALYZER_C_EVALUATE_LOCATED_TYPES_H

#include "analyzer/c/evaluate/machine.h"

/* `span` is part of the program: a tree's, or a variable's name. */
void located_types_add(Machine *machine, LocatedTypeKind kind, const Span *span, const Edge *edge);

/* Does nothing unless the value is a tensor and the run wants located types. */
static inline void note_type(Machine *machine, LocatedTypeKind kind, const Span *span, Cell value) {
    if (value.kind == CELL_TENSOR && machine->run->located_types)
        located_types_add(machine, kind, span, value.edge);
}

/* Hands the run its located types, of which a few may be repeats. */
void located_types_finish(Machine *machine);

#endif
