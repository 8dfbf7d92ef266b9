/* The ops of the typed graph, from the table in ops.def. */
#ifndef GRAPH_OP_H
#define GRAPH_OP_H

#include <limits.h>
#include <stdbool.h>

typedef enum {
#define MAP(enumerator, ...) OP_##enumerator,
#define OP(enumerator, ...) OP_##enumerator,
#include "graph/ops.def"
    OP_COUNT
} Op;

typedef enum {
    FAMILY_MAP,         /* elementwise, with a formula */
    FAMILY_ELEMENTWISE, /* elementwise, without one */
    FAMILY_SOURCE,
    FAMILY_SINK,
    FAMILY_REDUCTION,
    FAMILY_ALONG_AXIS,
    FAMILY_NORM,
    FAMILY_CONTRACTION,
    FAMILY_WINDOW,
    FAMILY_LOSS,
    FAMILY_VIEW,
    FAMILY_ASSEMBLY,
    FAMILY_GATHER,
    FAMILY_SCATTER,
    FAMILY_COLLECTIVE,
    FAMILY_CONTROL,
} Family;

/* How the dtypes of a map relate. Its operands have one dtype, but for a choice's condition. */
typedef enum {
    SIGNATURE_NONE,
    SIGNATURE_SAME,      /* the result has that dtype too (abs of a complex has its real part) */
    SIGNATURE_FLOATING,  /* likewise, and it is a float or complex */
    SIGNATURE_BITWISE,   /* likewise, and it is an integer or bool */
    SIGNATURE_PREDICATE, /* the result is bool */
    SIGNATURE_CHOICE,    /* the first operand is bool, and the result has the others' dtype */
} Signature;

enum { ANY_COUNT = INT_MAX };

typedef struct {
    const char *name;
    Family family;
    int required_operands, most_operands;
    Signature signature;
    const char *real_formula, *integer_formula;
} OpTraits;

const OpTraits *op_traits(Op op);
const char *op_name(Op op);
bool op_find(const char *name, Op *op);

#endif
