/* Which dtypes an op accepts and returns under each framework's rules. Pure functions of dtypes:
 * nothing here knows of shapes, source code or graphs. */
#ifndef ANALYZER_RULES_RULES_H
#define ANALYZER_RULES_RULES_H

#include "graph/graph.h"

typedef enum {
    FORM_ABSENT,  /* DT_NONE */
    FORM_TENSOR,  /* of rank 1 or more */
    FORM_SCALAR,  /* a 0-d tensor */
    FORM_LITERAL, /* dt_bool, dt_int or dt_float, with the dtype bool, i64 or f64 */
} Form;

typedef struct {
    Form form;
    DType dtype;
    bool weak; /* a tensor that JAX keeps weakly typed */
} OperandType;

typedef struct {
    dt_rules rules;
    DType autocast; /* of the innermost region, or DT_NO_DTYPE */
    Op op;          /* any but a sink or control flow */
    int operand_count;
    const OperandType *operands; /* in the order of ops.def */
    DType requested;             /* the dtype argument of a source, cast, bitcast or matmul */
    dt_reduction reduction;
    dt_interpolation mode;
} Question;

typedef enum {
    REFUSAL_NONE,
    REFUSAL_MISMATCH,     /* two operands must have one dtype */
    REFUSAL_NO_PROMOTION, /* the op promotes, but not these two */
    REFUSAL_UNSUPPORTED,  /* the op is not defined on this dtype, or takes no literal there */
    REFUSAL_INDEX,        /* an index, class, mask or condition has the wrong dtype */
    REFUSAL_IN_PLACE,     /* the value cannot be written to the target */
    REFUSAL_AUTOCAST,     /* the op may not be used under autocast */
} Refusal;

/* What becomes of one operand before the op. */
typedef struct {
    DType dtype;      /* it is cast to this; a literal is rounded to it */
    bool by_autocast; /* autocast chose that, not promotion */
} Conversion;

typedef struct {
    Refusal refusal;

    /* If accepted: convert the operands, add a node of dtype `computed`, which graph_add is
     * sure to accept as far as dtypes go, and cast that to `result` if they differ. They do for
     * a bf16 tensor times a literal under DT_TORCH, which is worked out in f32. */
    DType computed, result;
    bool weak;

    /* If refused. */
    int culprit, other;         /* operands at fault, or -1 */
    const char *wanted;         /* "i32 or i64", or NULL */
    const char *framework_says; /* the gist of the framework's own message, or NULL */
} Verdict;

/* `conversions` has room for one for each operand. After a refusal it shows what autocast had
 * made of them. Strings are static. */
Verdict rules_judge(const Question *question, Conversion *conversions);

/* The dtype of a literal that becomes a tensor on its own, as an output or at a join. */
DType rules_literal_dtype(dt_rules rules, DType literal);

bool rules_are_torch(dt_rules rules);             /* of any release */
bool rules_are_jax(dt_rules rules);               /* with or without 64-bit types */
const char *rules_framework(dt_rules rules);      /* "PyTorch" */
const char *rules_enumerator(dt_rules rules);     /* "DT_TORCH" */
const char *rules_operand_name(Op op, int index); /* "input", "weight", "left side" */

#endif
