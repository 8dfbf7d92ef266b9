/* Notes the type of each tensor where the source mentions it, for an editor to show. */
#ifndef ANALYZER_C_EVALUATE_SIGHTINGS_H
#define ANALYZER_C_EVALUATE_SIGHTINGS_H

#include "analyzer/c/evaluate/machine.h"

/* `span` is part of the program: a tree's, or a variable's name. */
void sightings_add(Machine *machine, SightingKind kind, const Span *span, const Edge *edge);

/* Does nothing unless the value is a tensor and the run wants sightings. */
static inline void sight(Machine *machine, SightingKind kind, const Span *span, Cell value) {
    if (value.kind == CELL_TENSOR && machine->run->sightings)
        sightings_add(machine, kind, span, value.edge);
}

/* Hands the run its sightings, of which a few may be repeats. */
void sightings_finish(Machine *machine);

#endif
