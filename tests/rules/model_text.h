/* Writes recorded graphs in the model language. */
#ifndef TESTS_RULES_MODEL_TEXT_H
#define TESTS_RULES_MODEL_TEXT_H

#include "tests/rules/graphs.h"

/* A model file with one DT_GRAPH, in which each of the GRAPHS graphs is a block. The result of each
 * step is an output, and the outputs are named "0", "1" and so on through the file. */
const char *model_text(Arena *arena, dt_rules rules, const RecordedGraph *graphs);

#endif
