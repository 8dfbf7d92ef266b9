/* The typed graph: what the analyzer produces and the code generator consumes.
 *
 * A node stands for its op's first result, with a dtype and a shape. If the op has more, a node of
 * FAMILY_RESULT selects each: in `v = topk(x); i = topk_indices(v)` the work is done once, by v.
 *
 * There are no implicit casts and no weak types: the operands that an op computes on have one
 * dtype. The exceptions are conditions and masks (bool), indices and classes (any integer), the
 * float statistics, weights and biases of a norm, an additive attention mask, and a contraction's
 * result, which may be any dtype. Operands broadcast as in NumPy, where a size counts as 1 only if
 * it is the constant 1.
 *
 * Nodes stand in the order in which they run. Control flow is bracketed:
 *
 *     IF(c)  ...  ELSE  ...  END_IF  MERGE(a, b)...
 *     CARRY(first)...  LOOP  ...  WHILE(c)  ...  NEXT(carry, value)...  END_LOOP
 *
 * ELSE is always there. A value made between brackets is not visible after them, except to the
 * MERGEs right after its END_IF. A carry holds its first value, then what its NEXT gave it (all
 * at once, at END_LOOP), and stays visible after the loop, as do the values made between LOOP
 * and WHILE. INPUT, PARAM and STATE nodes are visible from where they stand to the graph's end.
 * A condition is a bool of one element; one that depends only on sizes is an OP_SIZE. */
#ifndef GRAPH_GRAPH_H
#define GRAPH_GRAPH_H

#include <dtypec/model.h>

#include "base/arena.h"
#include "graph/dtype.h"
#include "graph/op.h"
#include "graph/size.h"

enum { MAX_RANK = 8 };

typedef struct {
    int rank;
    const Size *sizes[MAX_RANK];
} Shape;

typedef struct {
    int count;
    const int64_t *items;
} Ints;

typedef struct {
    int count;
    const double *items;
} Reals;

/* As the user sees it, #line applied. Lines and columns count from 1; columns count bytes. */
typedef struct {
    const char *file;
    int line, column;
} Location;

/* ops.def lists these, and which each op reads. graph_add makes axes non-negative and fills in
 * defaults, so that readers meet no zero stride, empty `axes` or DT_DEFAULT_REDUCTION. The one
 * exception is a 0-d operand, which has no `axes`, and whose `axis` is 0. A convolution or pool
 * gets one stride, padding and dilation for each spatial axis, and may lack the batch axis. */
typedef struct {
#define ATTRIBUTE(enumerator, member, type, kind) type member;
#include "graph/ops.def"
} Attributes;

/* The member that holds an attribute, and its kind, from which its C type follows. */
void *attribute_place(Attributes *attributes, Attribute attribute);
size_t attribute_offset(Attribute attribute);
ParameterKind attribute_kind(Attribute attribute);

/* What shapes must satisfy but could not be proved. It is checked when its node runs. */
typedef struct Requirement {
    enum { REQUIRE_EQUAL, REQUIRE_AT_MOST } relation;
    const Size *left, *right;
    const struct Requirement *next;
} Requirement;

typedef struct Node {
    Op op;
    DType dtype; /* DT_NO_DTYPE if there is no result; a sink has its operand's type */
    Shape shape;
    int operand_count;
    const struct Node *const *operands;
    Attributes attributes;

    Location location;
    const char *scope; /* "encoder.layer.3", or NULL */
    bool implicit;     /* a cast or literal that the typing rules put in */

    const struct Node *composite; /* the node that this one was expanded from, or NULL */
    bool indices_in_range;        /* its definition has seen to that, so no run checks them */

    int id; /* its place in the graph */
    const Requirement *requirements;
} Node;

typedef struct {
    Arena *arena;
    SizePool *sizes;
    const char *name;
    int rank, world_size; /* 0 and 1 unless the graph asks about ranks */
    ARRAY(const Node *) nodes;
    struct GraphScopes *scopes; /* graph_add's own records */
} Graph;

/* Graphs may share a pool of sizes, which must outlive them. */
Graph *graph_new(Arena *arena, SizePool *sizes, const char *name);

/* Appends a deep copy of `draft`, whose op, dtype, operands and attributes the caller has set.
 * (`scope` and `location.file` are not copied, and must outlive the graph.) Infers the shape,
 * and checks everything above; the dtype of a sink or control node is inferred too.
 *
 * This is the only way into a graph, so a graph is always well formed. A refusal leaves it
 * unchanged, and is DTYPEC_BAD_MODEL with a message for the model's author, such as "add cannot
 * broadcast [batch, 3] with [4]". Sizes are refused only where they provably disagree. */
Status graph_add(Graph *graph, const Node *draft, const Node **node, Error *error);

/* Whether every bracket is closed, a name that is declared twice has one type, and every state
 * that is set is declared with that type. */
Status graph_finish(const Graph *graph, Error *error);

/* For trying a part of the model and taking it back: graph_rewind forgets every node from
 * `count` on. */
void graph_rewind(Graph *graph, int count);

/* The END_IF of an IF, in a finished graph. */
const Node *graph_branch_end(const Graph *graph, const Node *branch);

/* NULL if the operand is absent. */
const Node *node_operand(const Node *node, int index);

/* The length of `attributes.data`: 0 if the op has none. */
size_t node_data_bytes(const Node *node);

/* Where an OP_SLICE begins, after counting from the end and clamping. Its step may be negative,
 * and a stop of DT_END is then the near end. */
const Size *node_slice_start(SizePool *sizes, const Node *slice);

const Size *shape_count(SizePool *sizes, const Shape *shape); /* of elements */
bool shape_identical(const Shape *a, const Shape *b);
void shape_print(Text *text, const Shape *shape);                       /* "[batch, 64]" */
const char *type_string(Arena *arena, DType dtype, const Shape *shape); /* "bf16[batch, 64]" */

#endif
