/* An Edge is a tensor as the checker knows it: a node's result, and the facts that the analyses
 * have found about it. There are three kinds:
 *
 *     a tensor       has a `wire`, which points to its node
 *     a literal      has no node yet: it gets one, and its dtype, from the op that uses it
 *     poison         the result of an error; an op on it gives poison, and reports nothing */
#ifndef ANALYZER_TYPING_EDGE_H
#define ANALYZER_TYPING_EDGE_H

#include "analyzer/finding.h"
#include "analyzer/typing/range.h"

typedef struct Edge Edge;

/* Edges point to their nodes through this, because a node moves when another is put before it. */
typedef struct {
    const Node *node;
} Wire;

/* A number that is to become a tensor: `scalar` or `size` if either is set, else a constant. */
typedef struct {
    bool is_real;
    int64_t integer;
    double real;
    const Size *size;
    const Edge *scalar; /* a 0-d tensor */
    const Site *varies; /* as in Edge */
} Number;

/* Where a dtype was chosen. */
typedef struct Origin {
    const Site *site;
    Op op;            /* OP_COUNT for an autocast region */
    const char *name; /* of an input, parameter or state */
    bool is_literal, from_checkpoint;
    bool deliberate;        /* a cast or autocast chose it */
    const Finding *failure; /* of a refused op, for whose result the client chose this dtype */
} Origin;

/* An op whose result has another dtype than one of its operands, though nobody asked for that. */
typedef struct {
    const Site *site;
    Op op;
    DType from, to;
    bool by_autocast;
    const Edge *promoted;
    const Edge *winner; /* the operand that had the new dtype, or NULL */
    const Spelling *winner_text;
    int order; /* the earliest has the lowest */
} Promotion;

/* How an edge came by its dtype. */
typedef struct {
    const Origin *nearest;
    int distance;               /* from that, in ops */
    const Origin *trunk;        /* the origin by way of first operands, as data usually flows */
    const Promotion *promotion; /* the earliest since the last cast */
    const Promotion *widening;  /* likewise, from a float to a wider one that nobody chose */
    bool deliberate;            /* a cast or autocast chose it */
    bool accumulated;           /* it comes from an accumulator that was fed narrower values */
    const Site *maker;          /* the op that computed it, if that is no view; or NULL */
    const Origin *root;         /* see edge_root; NULL if that is `nearest` */
    bool needs_precision;       /* it went through a sin or cos, so its root must not be narrowed */
} Lineage;

/* The evidence that a float is an accumulator, weakest first. See warnings/accumulators.c. */
typedef enum {
    ACCUMULATOR_NONE,
    ACCUMULATOR_POSSIBLE, /* an input or a parameter */
    ACCUMULATOR_DECAYED,  /* one of those, times a decay */
    ACCUMULATOR_DECLARED, /* zeros, a state, or what a loop carries */
} Accumulator;

struct Edge {
    Wire *wire;    /* NULL for a literal or a poisoned edge */
    bool poisoned; /* an error has been reported, and nothing more is known */
    bool weak;
    DType dtype; /* bool, i64 or f64 for a literal */
    Number literal;
    Lineage lineage;
    Range range;
    const Edge *viewed; /* the nearest edge that is not a view, if this is one */
    const Site *varies; /* the dt_rank or dt_per_rank on which its values depend, or NULL */

    /* For the warnings. */
    const struct Hazard *square, *narrowing, *truncation;
    struct Stored *stored;
    const struct Scaled *scaled;
    struct Update *update;
    const struct Table *table;
    const struct Draw *draw;
    Accumulator accumulator;
    double threshold; /* of an ordering comparison: the constant in it, or 0 */
};

extern const Edge poisoned_edge;

static inline bool edge_is_literal(const Edge *edge) {
    return !edge->wire && !edge->poisoned;
}

static inline const Edge *edge_base(const Edge *edge) {
    return edge->viewed ? edge->viewed : edge;
}

/* Where its dtype began. For `y.to(x.dtype)` that is x's root, and not the cast. */
static inline const Origin *edge_root(const Edge *edge) {
    return edge->lineage.root ? edge->lineage.root : edge->lineage.nearest;
}

/* The parameter that it is, or is a view of; or NULL. */
static inline const Origin *edge_parameter(const Edge *edge) {
    const Lineage *lineage = &edge_base(edge)->lineage;
    bool is_stored = lineage->nearest && lineage->nearest->op == OP_PARAM && !lineage->distance;
    return is_stored ? lineage->nearest : NULL;
}

const Shape *edge_shape(const Edge *edge);
const char *edge_type(Arena *arena, const Edge *edge); /* "bf16[batch, 64]" */

/* Whether there are sizes for which the two are one shape. */
bool shapes_may_agree(SizePool *sizes, const Shape *a, const Shape *b);

#endif
