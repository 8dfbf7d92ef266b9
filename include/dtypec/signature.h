/* Checks an op that dtypec cannot run, by a signature: one row of text that gives the dtypes it
 * takes, which of them must agree, its results, and what autocast and its backward pass do.
 *
 *     cdist(x1: T, x2: T) -> T; T: f32|f64; autocast f32
 *
 * docs/signatures.md has the format. The PyTorch rule sets have rows for PyTorch's own ops, and you
 * may write one for any other. */
#ifndef DTYPEC_SIGNATURE_H
#define DTYPEC_SIGNATURE_H

#include <dtypec/builder.h>

#ifdef __cplusplus
extern "C" {
#endif

/* DTYPEC_BAD_INPUT, with the line and column, unless the text is one or more rows. */
DTYPEC_API dtypec_status dtypec_signature_validate(const char *rows, dtypec_error *error);

/* Whether the rule set has rows for an op, and whether one of them limits its backward pass. */
DTYPEC_API dtypec_status dtypec_signature_find(dt_rules rules, const char *op, int *has_rows,
                                               int *has_backward, dtypec_error *error);

/* Start the initializer with DTYPEC_SIGNATURE_CALL. */
typedef struct {
    size_t struct_size;
    const char *op;
    const char *rows; /* whatever their names; NULL for the rule set's own rows for `op` */

    /* By position or by name. A list of tensors is checked item by item. Bools, numbers, strings
     * and lists of sizes are there for a row's `when`. */
    const dtypec_argument *arguments;
    size_t count;

    int is_backward; /* judge the backward pass of this call, which has no results */
    int is_preview;  /* add no op and no finding, and give the results no values */

    /* For each argument, whether the backward pass is asked for its gradient. NULL means all. */
    const int *gradients;
} dtypec_signature_call;

#define DTYPEC_SIGNATURE_CALL .struct_size = sizeof(dtypec_signature_call)

/* Applies the first row that fits the call, as dtypec_builder_apply applies an op. If none fits,
 * the status is DTYPEC_UNSUPPORTED and nothing has changed.
 *
 * A signature knows no shapes. So each of the `count` results comes in with its rank and shape, and
 * with a dtype, which it keeps if the row leaves it open. The graph can be checked, but not run. */
DTYPEC_API dtypec_status dtypec_builder_apply_signature(dtypec_builder *builder, dtypec_site site,
                                                        const dtypec_signature_call *call,
                                                        dtypec_result *results, size_t count,
                                                        dtypec_error *error);

#ifdef __cplusplus
}
#endif

#endif
