/* What fusion asks about the reductions that a value is made from. */
#ifndef CODEGEN_FUSE_REDUCTIONS_H
#define CODEGEN_FUSE_REDUCTIONS_H

#include "codegen/ir/value.h"

enum { REDUCTION_DEPTH = 8 }; /* how many ops may lie between a value and its reduction */

/* How many live values read each value, by id. */
const int *count_readers(const IrProgram *program);

/* The reduction of which `value` is an elementwise function, as a norm's rstd is of its sum of
 * squares; or NULL. Nothing else reads what lies between them, so a kernel that computes the value
 * computes the reduction too. */
const Value *reduction_beneath(SizePool *sizes, const int *readers, const Value *value);

/* Whether two values come from one tensor by the same views and reductions, and so would read it in
 * the same order. They may differ in their elementwise ops, as sum(g * x) and sum(g) do. */
bool are_alike_reductions(SizePool *sizes, const Value *a, const Value *b);

#endif
