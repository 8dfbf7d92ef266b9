/* The named tensors by which a graph meets the world: inputs, parameters, states and outputs. */
#ifndef ANALYZER_TYPING_INTERFACE_H
#define ANALYZER_TYPING_INTERFACE_H

#include "analyzer/typing/apply.h"

/* For an OP_INPUT, OP_PARAM or OP_STATE. One name is one tensor, however often it is declared. */
const Edge *interface_declare(Builder *builder, Application *application);

void interface_write(Builder *builder, Sink sink);

/* At the end of the run: holds each write against the state's declaration, or the other writes. */
void interface_check(Builder *builder);

#endif
