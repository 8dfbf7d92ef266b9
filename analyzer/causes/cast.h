/* The commonest fix, as data: cast these operands to that dtype. */
#ifndef ANALYZER_CAUSES_CAST_H
#define ANALYZER_CAUSES_CAST_H

#include "analyzer/typing/builder.h"

typedef struct {
    const Edge *edge;
    const char *role; /* "input" */
    const Spelling *text;
} CastOperand;

typedef struct Cast {
    ARRAY(CastOperand) operands; /* the culprit first */
    DType dtype;
    CastOperand like; /* an operand that has that dtype; its edge is NULL if none has */
    Op op;            /* of a widening: the op that promoted */
} Cast;

/* In C, adds the fix at once, with edits if the operands' text is the user's own. In Python, the
 * best place for the cast depends on what else the cause spoils, so help.h words it later. */
void offer_cast(Builder *builder, Finding *finding, const Cast *cast);

#endif
