/* Reads what record.py wrote into tables/, and puts its questions to the rules. A recording that
 * cannot be read fails the test. */
#ifndef TESTS_RULES_RECORDING_H
#define TESTS_RULES_RECORDING_H

#include "analyzer/rules/rules.h"

enum { MAX_OPERANDS = 5 };

/* What an operand is, as an index into: every dtype as a tensor, as a 0-d tensor, and as both
 * again but weak; the three literals; absence. */
typedef int OperandKind;
enum { DTYPES_IN_GROUP = DTYPE_COUNT - 1, FIRST_LITERAL = 4 * DTYPES_IN_GROUP };
enum { ABSENT = FIRST_LITERAL + 3, OPERAND_KINDS };

OperandKind kind_parse(const char *name); /* "f32", "~i32[]", "dt_float", "DT_NONE" */
OperandType kind_type(OperandKind kind);
OperandKind kind_of(OperandType tensor);

/* Besides a dtype's letter, which is a capital if the result is weak. */
enum { REFUSED = '.', FOREIGN = '*', NO_KERNEL = '?', NOT_RECORDED = '_' };

char letter_of(DType dtype, bool weak);

/* One op on one combination of operands. */
typedef struct {
    const char *label; /* "add", "cast/to", "pool/max@f16" */
    int count;
    OperandKind operands[MAX_OPERANDS];
    char result;
} Cell;

typedef struct Table Table;

char *recording_read(Arena *arena, const char *file); /* its whole text */
const Table *table_read(Arena *arena, const char *file);
void table_visit(const Table *table, void (*visit)(const Cell *, void *), void *context);
bool table_has(const Table *table, const char *label);
char table_find(const Table *table, const Cell *cell); /* its result, or NOT_RECORDED */

/* The verdict on a cell, whose `result` is ignored. */
Verdict judge_cell(dt_rules rules, const Cell *cell, Conversion *conversions);

/* Counts the cells on which a rule set was tried, and logs the first disagreements. */
typedef struct {
    dt_rules rules;
    int agreed, disagreed, unanswered;
} Tally;

Verdict tally_cell(Tally *tally, const Cell *cell);

#endif
