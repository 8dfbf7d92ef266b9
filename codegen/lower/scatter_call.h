/* Scatters as calls: see row_calls.h. */
#ifndef CODEGEN_LOWER_SCATTER_CALL_H
#define CODEGEN_LOWER_SCATTER_CALL_H

#include "codegen/ir/value.h"

/* Any of the four scattering ops, in one form. */
typedef struct {
    Value *x;
    int axis;
    Value *list;   /* the checked index, if it names whole slices of x; else NULL */
    Value *index;  /* checked, with the shape of the source */
    Value *source; /* with the rank and dtype of x */
    bool adds;
    bool in_place; /* x is a state, to be written over */
} Scatter;

/* The new x, or NULL if a generated kernel serves better. */
Value *scatter_by_call(IrProgram *program, const Scatter *scatter);

#endif
