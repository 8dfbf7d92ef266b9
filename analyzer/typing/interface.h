/* The named tensors of a graph: inputs, parameters, states and outputs. */
#ifndef ANALYZER_TYPING_INTERFACE_H
#define ANALYZER_TYPING_INTERFACE_H

#include "analyzer/typing/apply.h"

/* For an OP_INPUT, OP_PARAM or OP_STATE. One name is one tensor, however often it is declared. */
const Edge *interface_declare(Builder *builder, Application *application);

/* A 64-bit tensor that JAX narrows is a cast, which ends with the arm or body that declared it.
 * Given such a cast, this makes it again. For any other tensor it gives NULL. */
const Edge *interface_redeclare(Builder *builder, const Site *site, const Edge *edge);

void interface_write(Builder *builder, Sink sink);

/* Call it at the end. It compares each write with the state's declaration, or with the other writes
 * of that output, and warns of widenings that reach an output. */
void interface_check(Builder *builder);

#endif
