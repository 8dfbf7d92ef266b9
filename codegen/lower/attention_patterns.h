/* Simplifies the operands of the attention node that is being lowered, for the fused call. */
#ifndef CODEGEN_LOWER_ATTENTION_PATTERNS_H
#define CODEGEN_LOWER_ATTENTION_PATTERNS_H

#include "codegen/lower/lowering.h"

/* If the heads of both were repeated by `expand` and `reshape`, gives them as they were before. */
void share_repeated_heads(const Lowering *lowering, Value **k, Value **v);

/* Whether the mask is `key <= query`, or a conjunction with that term. If so, `*mask` becomes the
 * other terms, or NULL if there are none. */
bool take_causality(const Lowering *lowering, Value **mask);

#endif
