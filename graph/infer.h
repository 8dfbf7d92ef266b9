/* What graph_add works out about a new node, and the vocabulary that the shape rules share.
 *
 * A rule sets the node's shape and puts its attributes in their stored form. Applying it to that
 * form must change nothing: this is how a .dtg file is read. */
#ifndef GRAPH_INFER_H
#define GRAPH_INFER_H

#include "graph/graph.h"

typedef struct {
    const Graph *graph;
    SizePool *sizes;
    Node *node;
    Attributes *attributes; /* the node's */
    Error *error;
} Inference;

/* return REFUSE(in, "cannot ..."); The op's name goes in front. */
#define REFUSE(in, ...) (describe_refusal(in, __VA_ARGS__), DTYPEC_BAD_MODEL)
void describe_refusal(const Inference *in, const char *format, ...) PRINTF_LIKE(2, 3);

/* For messages. They allocate, so call them only on the way to a refusal. */
const char *shape_text(const Inference *in, const Shape *shape);
const char *size_text(const Inference *in, const Size *size);

/* NULL if the operand is absent. */
const Shape *operand_shape(const Inference *in, int index);

/* Each is false if the sizes provably disagree. What it can prove neither way becomes one of the
 * node's requirements. */
bool require_equal(Inference *in, const Size *a, const Size *b);
bool require_at_most(Inference *in, const Size *a, const Size *b);
bool require_at_least(Inference *in, const Size *size, int64_t least);
bool require_multiple(Inference *in, const Size *size, const Size *divisor, const Size **quotient);
bool require_shape(Inference *in, const Shape *a, const Shape *b);
bool require_vector(Inference *in, const Shape *shape, const Size *length);
bool require_broadcast_to(Inference *in, const Shape *from, const Shape *to);

/* Likewise, and what `merged` points to becomes the result. Of two sizes that must be equal, the
 * simpler is kept. */
bool merge_size(Inference *in, const Size **merged, const Size *other);
bool merge_shape(Inference *in, Shape *merged, const Shape *other);
bool merge_broadcast(Inference *in, Shape *merged, const Shape *other);

/* Makes an axis non-negative. As in PyTorch, a 0-d shape answers to 0 and -1. */
Status resolve_axis(Inference *in, const Shape *shape, int64_t axis, int *resolved);

/* Fills in the default reduction; `allowed` has the bit 1 << r for each r that the op knows. */
Status resolve_reduction(Inference *in, dt_reduction fallback, unsigned allowed);
enum { COMBINING_REDUCTIONS = 1 << DT_SUM | 1 << DT_MEAN | 1 << DT_MAX | 1 << DT_MIN };

Status check_rank(Inference *in, const char *role, const Shape *shape, int least, int most);

/* Checks the shape that the caller gave, in which a constant -1 is let through if `wildcards`. */
Status check_given_shape(Inference *in, bool wildcards);
Status require_no_negative_size(Inference *in);

enum { MAX_SPATIAL_AXES = 3 };

/* Gives `list` one item for each spatial axis, none of them below `least`, which is also the
 * default. */
Status spread_over_axes(Inference *in, const char *role, Ints *list, int axes, int64_t least);

Ints keep_ints(const Inference *in, const int64_t *items, int count);

Status infer_dtype(Inference *in);
Status infer_shape(Inference *in);

/* The shape functions that ops.def names. They are in infer_*.c, or beside a composite. */
typedef Status ShapeRule(Inference *in);
// NOLINTBEGIN(readability-redundant-declaration): ops share them
#define OP(enumerator, name, family, shape, ...) ShapeRule shape;
#define COMPOSITE(enumerator, name, family, shape, ...) ShapeRule shape;
#define RESULT(enumerator, name, op, index, shape, ...) ShapeRule shape;
#include "graph/ops.def"
// NOLINTEND(readability-redundant-declaration)

#endif
