/* Applies an op that has a signature, and no definition. Its results are opaque nodes, which have
 * their lineage from the operands as those of any other op do. */
#ifndef ANALYZER_TYPING_SIGNATURE_H
#define ANALYZER_TYPING_SIGNATURE_H

#include "analyzer/rules/signature.h"
#include "analyzer/typing/apply.h"

/* What an Application has in place of a row of ops.def. Its operands are the call's arguments,
 * and those that are neither tensors nor numbers are absent. */
typedef struct SignatureUse {
    const char *op; /* in messages */
    const Row *row;
    RowCall call;
    RowVerdict verdict; /* filled in by judge_signature */
} SignatureUse;

/* False, after a finding, if the row refuses the call. */
bool judge_signature(Builder *builder, Application *application, SignatureUse *use);

/* One result of an accepted call. NULL, with a message, if no tensor can have that shape. */
const Edge *add_signature_result(Builder *builder, const Application *application, DType dtype,
                                 const Shape *shape, Error *error);

/* "weight", or "tensors[1]" for one of several. */
const char *signature_operand_name(Arena *arena, const SignatureUse *use, int index);

/* Whether the argument is tied to a variable, and so may decide a result's dtype. */
bool signature_computes_on(const SignatureUse *use, int index);

/* Whether the row would accept the call if its operands had these types. */
bool signature_accepts(Arena *arena, const SignatureUse *use, const OperandType *types);

#endif
