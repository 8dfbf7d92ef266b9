/* The random graphs that record.py ran on a real framework. */
#ifndef TESTS_RULES_GRAPHS_H
#define TESTS_RULES_GRAPHS_H

#include "tests/rules/recording.h"

enum { GRAPHS = 600, STEPS = 6, NEW_OPERAND = -1 };

typedef struct {
    Cell cell;                 /* with the kinds that the framework gave the operands */
    int sources[MAX_OPERANDS]; /* the earlier step that made each, or NEW_OPERAND */
    OperandType result;        /* absent if the framework refused */
} RecordedStep;

typedef struct {
    RecordedStep steps[STEPS];
} RecordedGraph;

/* Fails the test unless the file holds exactly GRAPHS graphs. */
const RecordedGraph *graphs_read(Arena *arena, const char *file);

#endif
