/* The code generator's IR: the few primitives that every op is lowered to.
 *
 * A Value is a tensor that need not exist in memory. Fusion decides which values are stored. Every
 * other one is computed inside the kernels that read it. */
#ifndef CODEGEN_IR_VALUE_H
#define CODEGEN_IR_VALUE_H

#include "base/map.h"
#include "codegen/target.h"
#include "graph/graph.h"

typedef enum {
    /* In memory from the start. */
    VALUE_SOURCE,   /* the node's input, parameter, state or constant */
    VALUE_VARIABLE, /* a loop-carried value or a branch's result: VALUE_ASSIGN writes it */

    /* Free: no memory, and no arithmetic but on indices. */
    VALUE_LITERAL,  /* `bits` everywhere */
    VALUE_SIZE,     /* `size` everywhere, as an i64 */
    VALUE_POSITION, /* each element's row-major position, as an i64 */
    VALUE_RESHAPE,
    VALUE_VIEW,

    /* Computed by kernels. Operands broadcast. */
    VALUE_COPY,
    VALUE_MAP, /* `op` */
    VALUE_FMA, /* a * b + c in f32, rounded once */
    VALUE_CAST,
    VALUE_BITCAST,       /* between dtypes of one width */
    VALUE_RANDOM,        /* f32 or f64, normal or uniform as `op` says */
    VALUE_CHECK_INDEX,   /* an i64 in [0, size). One that is out of range records a fault */
    VALUE_CHECK_NONZERO, /* records a fault if it is 0: a divisor, or an assertion's condition */
    VALUE_CONCAT,        /* along `axis` */
    VALUE_GATHER,        /* (x, index): x with coordinate `axis` read from the index */
    VALUE_REDUCE,        /* by `op` along the last axis, which it drops */

    /* Each is the root of its own kernel. All but the first go through a row serially. */

    /* (x, start, update): overwrites x from `start` on `axis`, or from the offsets of its
     * `view`. */
    VALUE_WRITE,
    VALUE_TOP_K,   /* the indices of each row's largest elements, largest first */
    VALUE_SCAN,    /* prefix sums along the last axis */
    VALUE_SCATTER, /* (x, index, source), in the memory of x: see value_scatter */

    /* Not computed by generated kernels. */
    VALUE_CALL,        /* `call`, whose operands these are: see call.h */
    VALUE_SECOND,      /* the second result of its operand, a call, whose step makes it */
    VALUE_COLLECTIVE,  /* the node's collective, in the operand's dtype. For a mean, only the sum */
    VALUE_REINTERPRET, /* the operand's memory, as another dtype and shape */
    VALUE_ASSIGN,      /* (variable, value) */
    VALUE_KEEP,        /* forces its operand to be stored by this point */
    VALUE_BARRIER,     /* waits for every rank */
    VALUE_REQUIRE,     /* checks the node's requirements, or that `size` is not 0 */
    VALUE_LET,         /* gives `symbol` the value of `size` */
    VALUE_STATEMENT,   /* an output, a new state or control flow, as `op` says */
} ValueKind;

/* What fusion and the plan can do with a kind. */
typedef enum {
    CLASS_MEMORY,      /* in memory without any step that computes it */
    CLASS_FREE,        /* needs only index arithmetic, so any number of kernels may inline it */
    CLASS_ELEMENTWISE, /* computed from its operands' elements at the same coordinates */
    CLASS_FUSIBLE,     /* any other that a kernel can compute inline */
    CLASS_KERNEL_ROOT, /* always stored, by a kernel that starts from it */
    CLASS_EXTERNAL,    /* always stored, by something other than a generated kernel */
    CLASS_EFFECT,      /* has no result, and is kept although nothing reads it */
} ValueClass;

/* A slice, permutation, broadcast or sliding window. Coordinate i of the view, times stride[i], is
 * added to coordinate axis[i] of the operand. */
typedef struct {
    int axis[MAX_RANK];
    int64_t stride[MAX_RANK];      /* 0 to broadcast */
    const Size *factors[MAX_RANK]; /* of the strides, where known only at run time; else NULL */
    const Size *offsets[MAX_RANK]; /* by the operand's axes; NULL for 0 */
    bool permutes;                 /* the view is only a permutation */
    bool is_contagious;            /* a state's permutation: see value_elementwise */
} View;

/* The part of a parameter that a source holds. The offset and strides count elements. */
typedef struct {
    int64_t offset, strides[MAX_RANK];
} Shard;

/* What a value computes depends on these, besides its kind, type, operands and view. The kernel key
 * is made from this list, so a new attribute belongs here. */
// clang-format off
#define VALUE_ATTRIBUTES(X) \
    X(Op, op)                 \
    X(int, axis)              \
    X(uint64_t, bits)         /* a literal's element. For a map, see INSTRUCTION_MAP */ \
    X(const Size *, size)     \
    X(const Symbol *, symbol) \
    X(struct Call *, call)    \
    X(const Shard *, shard)   /* for a source that is only a part of its parameter */ \
    X(bool, accumulate)       /* a scatter adds instead of overwriting */ \
    X(bool, from_end)         /* a checked index may be negative, and then counts from the end */
// clang-format on
#define DECLARE_ATTRIBUTE(type, name) type name;

typedef struct Value {
    ValueKind kind;
    DType dtype;
    Shape shape;
    int operand_count;
    struct Value **operands;

    VALUE_ATTRIBUTES(DECLARE_ATTRIBUTE)
    const View *view;
    int draw; /* which random op of the graph this is. Kernels get it as an argument */

    const Node *node; /* what it was lowered from */
    int id;           /* its index in the program */
    int region;       /* values fuse only within a region, which no control flow crosses */
    const Size *when; /* if set, its step is skipped when this is 0 */
    bool invariant;   /* the same in every run, so it is computed at start-up */
    bool conditional; /* it is inside a run-time branch or loop */

    struct Value *overwritten_by; /* for a state or a call: the value that reuses its memory */
    struct Value *overwrites;     /* the state or call whose memory this reuses, or NULL */
    bool skips_after_fault;       /* it overwrites a state, unless a check has failed */

    bool stored;               /* set by fusion: it is in memory, or is a step that runs */
    struct FusionGroup *group; /* the kernel that stores it, if one does */
    struct Buffer *buffer;     /* its memory, once planned */
} Value;

/* A symbol that lowering introduced, and its upper bound. */
typedef struct {
    const Symbol *symbol;
    const Size *most;
} Bound;

/* Values in an order in which they can run. */
typedef struct {
    Arena *arena;
    SizePool *sizes;
    ARRAY(Value *) values;
    ARRAY(Bound) bounds;
    Map symbols; /* those that lowering introduced, by what they stand for */
    Target target;
    bool can_fault; /* it checks an index, a divisor or an assertion */

    /* Given to each new value. */
    const Node *node;
    int region;
    const Size *when;
    int depth; /* of the graph's branches and loops */

    int regions; /* so far */
} IrProgram;

/* The dtype in which kernels do arithmetic on `dtype`: f32, f64, i32, u32, i64 or u64. */
DType compute_dtype(DType dtype);

ValueClass value_class(const Value *value);
bool value_is_free(const Value *value);

/* Whether a kernel that reads the value can compute it instead of loading it. */
bool value_is_fusible(const Value *value);

/* The value that owns this one's memory: itself, unless it is written into another or reinterprets
 * one. */
Value *value_owner(Value *value);

/* After fusion: the value whose buffer this one reuses, or NULL. */
Value *value_aliased(const Value *value);

/* For messages: "model.c:12:9: gather". */
const char *node_label(Arena *arena, const Node *node);

/* Appends a copy of `draft`, with these operands. */
Value *value_create(IrProgram *program, Value draft, Value *const *operands, int count);

/* ---- Elementwise. Literals are 0-d. ------------------------------------------------------- */

/* As value_create. If an operand is a state whose axes are permuted in memory, or was made from
 * one, the result is computed in that order. So a channels-last update is one flat kernel. */
Value *value_elementwise(IrProgram *program, Value draft, Value *const *operands, int count);

Value *value_literal(IrProgram *program, DType dtype, const void *element);
Value *value_real(IrProgram *program, DType dtype, double number);
Value *value_integer(IrProgram *program, DType dtype, int64_t number);
Value *value_size(IrProgram *program, const Size *size);
Value *value_copy(IrProgram *program, Value *x);
Value *value_cast(IrProgram *program, Value *x, DType dtype);
Value *value_map(IrProgram *program, Op op, Value *const *operands, int count);
Value *value_unary(IrProgram *program, Op op, Value *x);
Value *value_binary(IrProgram *program, Op op, Value *a, Value *b);
Value *value_where(IrProgram *program, Value *condition, Value *a, Value *b);
Value *value_check_index(IrProgram *program, Value *index, const Size *extent, bool from_end);

/* 0, 1, 2, ... along `axis`, with size 1 on the other axes. */
Value *value_iota(IrProgram *program, int rank, int axis, const Size *extent);

/* ---- Layout ------------------------------------------------------------------------------- */

Value *value_reshape(IrProgram *program, Value *x, const Shape *shape);
Value *value_view(IrProgram *program, Value *x, const Shape *shape, const View *view);
Value *value_expand(IrProgram *program, Value *x, const Shape *shape);
Value *value_permute(IrProgram *program, Value *x, const int *order);
Value *value_move_axis(IrProgram *program, Value *x, int from, int to);
Value *value_move_to_end(IrProgram *program, Value *x, unsigned axes); /* a bit mask */
Value *value_slice(IrProgram *program, Value *x, int axis, const Size *start, const Size *count,
                   int64_t step);
Value *value_concat(IrProgram *program, Value *const *parts, int count, int axis);

/* With the 0-d `fill`. Neither amount is negative. */
Value *value_pad(IrProgram *program, Value *x, int axis, const Size *before, const Size *after,
                 Value *fill);

/* Corresponding sizes must be equal or 1, which the graph has checked. */
Shape shape_broadcast(const Shape *a, const Shape *b);

/* `shape` with axes [first, last) made into one, which has size 1 if there are none. */
Shape shape_merge(SizePool *sizes, const Shape *shape, int first, int last);

/* `shape` with one more axis, of `size`, in front of `axis`. */
Shape shape_insert(const Shape *shape, int axis, const Size *size);

/* ---- Across elements ---------------------------------------------------------------------- */

/* Reduces the axes in the bit mask by an op that has an identity, and keeps them with size 1. */
Value *value_reduce(IrProgram *program, Op op, Value *x, unsigned axes);

/* The bits of the identity of `op`, which is OP_ADD, OP_MUL, OP_MAXIMUM, OP_MINIMUM, OP_AND or
 * OP_OR. */
uint64_t reduction_identity(Op op, DType dtype);

/* As torch.gather. The index has been checked, and has the result's shape. */
Value *value_gather(IrProgram *program, Value *x, int axis, Value *index);

/* As torch.scatter or scatter_add, but in place: nothing else may read `x`. The index has been
 * checked, and has the source's shape. */
Value *value_scatter(IrProgram *program, Value *x, int axis, Value *index, Value *source,
                     bool accumulate);

/* Writes `update` into `x` in place, from `start` on `axis`. The 0-d `start` has been checked. */
Value *value_write(IrProgram *program, Value *x, int axis, Value *start, Value *update);

/* The same, at an offset on each axis. A NULL offset is 0. */
Value *value_write_block(IrProgram *program, Value *x, const Size *const offsets[MAX_RANK],
                         Value *block);

/* ---- Putting a value in memory ------------------------------------------------------------ */

/* A value that can be stored, with the elements of `x` in row-major order: a view is copied, and a
 * reshape is dropped. This does not itself force a store. Steps take their operands in this form.
 */
Value *value_store(IrProgram *program, Value *x);

/* A dense `x` behind a fusion barrier. It is stored once, and readers of the result load it. */
Value *value_pin(IrProgram *program, Value *x);

/* Forces the value that `x` is a view of to be stored by this point. Unlike value_pin it makes no
 * copy, so `x` keeps its strides. */
void value_materialize(IrProgram *program, Value *x);

#endif
