/* Applies an op under the graph's rules. The rules say to which dtype each operand is converted, in
 * which the op computes, and which the result has. Each conversion then becomes a node, since the
 * typed graph has no implicit casts. Under PyTorch's rules, a bf16 x times the literal 2.0 is:
 *
 *     a = cast(x) f32      b = full(2.0) f32      c = mul(a, b) f32      y = cast(c) bf16
 *
 * The graph infers the shape. Last, the result gets its lineage and range, and the warnings see it.
 * If the rules or the graph refuse the op, that is reported and the result is poisoned. An op with
 * a poisoned operand gives poison and reports nothing, so one mistake has one finding. */
#ifndef ANALYZER_TYPING_APPLY_H
#define ANALYZER_TYPING_APPLY_H

#include "analyzer/rules/rules.h"
#include "analyzer/typing/builder.h"

/* One op with its arguments. */
typedef struct {
    const Site *site;
    Node draft;                   /* its op, operand count, attributes and given shape */
    const Edge *const *operands;  /* NULL where absent */
    const Spelling *const *texts; /* of the operands; NULL where unknown */
    DType requested;              /* the op's dtype argument, or DT_NO_DTYPE */
    const Edge *dtype_source;     /* the tensor from which `requested` was read, or NULL */
    Number fill;                  /* of a full or a pad */
    const double *values;         /* of a constant */
    bool from_checkpoint;
    const Finding *failure; /* of the refused op that this one stands in for, or NULL */
    const Site *varies;     /* why ranks may disagree on its sizes, or NULL */

    const struct SignatureUse *signature; /* of an op that has no row in ops.def, or NULL */

    /* Filled in by apply_op. */
    Question question;
    Conversion *conversions;
    Verdict verdict;
    const Edge *results[MAX_RESULTS]; /* op_result_count of them: poisoned after an error */
} Application;

/* Gives the first result. It reports any error, and then gives a poisoned edge. */
const Edge *apply_op(Builder *builder, Application *application);

/* As the rules see it. The edge may be NULL. */
OperandType operand_type(const Edge *edge);

/* Whether an operand is present and is computed on, unlike an index or a condition. */
bool is_value_operand(const Application *application, int index);

/* Whether the op writes into its first operand, whose dtype therefore stays. */
bool is_write(Op op);

#endif
