/* Typed graphs written as text, for tests. Every node goes through graph_add.
 *
 *     Graph *graph = graph_of(arena, "x: %s[batch, 64]; w = param(%s[64]);"
 *                                    "y = softmax(mul(add(x, w), 0.125), axis=-1); output(y)",
 *                             dtype, dtype);
 *
 * Statements may be separated by `;`, and `#` starts a comment.
 *
 *   x: bf16[n, 2 * m + 1]    short for x = input(bf16[n, 2 * m + 1]); `x: f32` is 0-d
 *   y = OP(arguments)        any op of ops.def, by name; `y =` is optional, and so is an empty `()`
 *   topk_indices(x, value=3) short for topk_indices(topk(x, value=3)), and so for any later result
 *   dim(n, 1, 512)           a size's bounds. An undeclared size is a dim of 0 or more
 *   per_rank(n, 1, 8)        likewise
 *   world(4, 1)              the world size, and this graph's rank
 *
 * The arguments, in any order:
 *
 *   x, exp(x), none          operands. Ops nest, and are added from left to right
 *   2, -0.5, inf, nan        a 0-d literal, in the dtype of the op's other values
 *   f32(x), i64(3)           a cast, and a 0-d literal of that dtype
 *   f32, f32[n, 4], [-1, 4]  the result's dtype, its shape, or both. The dtype defaults to that of
 *                            the values; to bool for a predicate; and to i64 for a position
 *   "name"                   defaults to the variable that is assigned, or else to the one that
 *                            is the operand, or else to "out"
 *   keep, causal             flags
 *   axis=-1, eps=1e-5        attributes, as in ops.def. Sizes (value, start, stop, before, after)
 *                            take + - * / % < min(,) max(,) and `end`; lists take [1, 2] or 1;
 *                            `data` takes 1.5 or [1, 2, 3]; `reduction` is sum, mean, max, min
 *                            or none
 *
 * Control flow is spelled as graph.h has it, and `loop(value=i)` makes i its count of trips:
 *
 *     if(c); a = neg(x); else; b = exp(x); end_if; y = merge(a, b)
 *     s = carry(x); loop(value=i); while(size(bool, value=i < n)); next(s, add(s, x)); end_loop
 */
#ifndef TESTS_SUPPORT_GRAPH_TEXT_H
#define TESTS_SUPPORT_GRAPH_TEXT_H

#include "graph/graph.h"

/* Also calls graph_finish. What the graph refuses is DTYPEC_BAD_MODEL, with its own message; a
 * fault in the text is DTYPEC_BAD_INPUT. */
Status graph_parse(Arena *arena, const char *text, Graph **graph, Error *error);

/* Formats the text first. On any failure it prints the reason and the text, and aborts. */
Graph *graph_of(Arena *arena, const char *format, ...) PRINTF_LIKE(2, 3);

#endif
