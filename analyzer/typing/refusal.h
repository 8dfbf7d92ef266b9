/* Turns a refusal, by the rules or by the graph, into a finding with its causes and its fix. */
#ifndef ANALYZER_TYPING_REFUSAL_H
#define ANALYZER_TYPING_REFUSAL_H

#include "analyzer/typing/apply.h"

void report_refusal(Builder *builder, const Application *application);
void report_bad_shapes(Builder *builder, const Application *application, const char *message);

#endif
