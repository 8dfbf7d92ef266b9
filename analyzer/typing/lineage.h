/* Tracks where each dtype came from, so that a finding can point to its cause.
 *
 * This is a forward data-flow analysis. An op that is given a dtype, such as an input or a cast,
 * starts a lineage. Any other joins the lineages of those operands that have its result's dtype,
 * keeping the nearest origin and the earliest promotion:
 *
 *     x = input bf16       origin: this input
 *     n = randn f32        origin: this randn
 *     h = add(x, n)        origin: the randn; promotion: bf16 to f32, here
 *     linear(h, w bf16)    refused; the notes point to the add, and then to the randn */
#ifndef ANALYZER_TYPING_LINEAGE_H
#define ANALYZER_TYPING_LINEAGE_H

#include "analyzer/typing/apply.h"

Lineage lineage_of(Builder *builder, const Application *application, const Edge *result);

/* Of a value that is either of two with one dtype. */
Lineage lineage_join(Lineage a, Lineage b);

/* Adds the causes and origins of these edges' dtypes, as many as there is room for. The first
 * edge is the likeliest culprit. Any may be NULL. */
void explain_dtypes(Builder *builder, Finding *finding, const Edge *const *edges, int count);

void explain_origin(Finding *finding, const Edge *edge);         /* only its nearest */
const char *describe_origin(Arena *arena, const Origin *origin); /* `the input "x"` */

/* "bf16 was widened to f32 here, because `keep` is f32" */
const char *describe_promotion(Builder *builder, const Promotion *promotion);

bool is_wider_float(DType wide, DType narrow);

/* Whether a custom autograd function saved it under autocast, and its backward runs without. */
bool origin_is_save_for_backward(const Origin *origin);

#endif
