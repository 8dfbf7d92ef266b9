/* What the files of the evaluator share.
 *
 * The evaluator is a partial evaluator: a tree-walking interpreter that runs C as far as its values
 * are known, and adds the rest to the graph. Every value is a Cell, whose kind says how much is
 * known:
 *
 *     int layers = 2;                     CELL_INTEGER: a loop over it is unrolled
 *     int64_t rows = 4 * dt_dim("n");     CELL_SIZE: a formula, which can stand in a shape
 *     dt_tensor y = dt_relu(x);           CELL_TENSOR: a node of the graph
 *     bool stop = dt_when(done);          CELL_SCALAR: a node too
 *
 * A branch on a size or a scalar is evaluated both ways, and the two states are joined (branch.c
 * and join.c). A loop on one is evaluated until its types reach a fixed point (loop.c and carry.c).
 */
#ifndef ANALYZER_C_EVALUATE_MACHINE_H
#define ANALYZER_C_EVALUATE_MACHINE_H

#include "analyzer/c/evaluate/run.h"
#include "analyzer/typing/builder.h"

typedef struct Object Object;
typedef struct Conflict Conflict;
typedef struct Byte Byte;

typedef enum {
    CELL_UNSET,
    CELL_INTEGER,
    CELL_REAL,
    CELL_SIZE,         /* an integer that is a formula of run-time sizes */
    CELL_SCALAR,       /* any other run-time number: a 0-d edge of bool, i64 or f64 */
    CELL_POINTER,      /* with no object, the null pointer and DT_NONE */
    CELL_BYTE_POINTER, /* one that counts in bytes, and is never null: see bytes.h */
    CELL_BYTES,        /* bytes that make no value of the cell's type; `end` counts them */
    CELL_FUNCTION,
    CELL_TENSOR,
    CELL_POISON,   /* it follows from an error that has been reported */
    CELL_CONFLICT, /* run-time paths disagree on it, which is an error only if it is used */
} CellKind;

/* A unit of memory, and the value of an expression. A struct of one cell is that cell, and any
 * other is a pointer to where it lies. */
typedef struct {
    CellKind kind;
    int offset, begin, end; /* of a pointer: where it points, and the array that it may move in */
    union {
        int64_t integer;
        double real;
        const Size *size;
        const Edge *edge;
        Object *object;
        const FunctionDecl *function;
        Conflict *conflict;
        const Byte *bytes;
    };
    const Site *rank; /* the dt_rank from which a number was computed, or NULL */
} Cell;

struct Object {
    const char *name; /* NULL for a temporary */
    const Type *type;
    Cell *cells;
    const char *text; /* in place of the cells, for a string that cannot be changed */
    int cell_count;
    int born; /* when it was made, by Machine.clock */

    const struct Frame *frame; /* of a local variable */
    int index;                 /* likewise */
    bool may_be_set_later;     /* a function's result, which other paths return later */

    bool is_allocated;  /* by malloc: it has no type or cells until its pointer is given a type */
    int64_t heap_bytes; /* as many as were asked for */
    bool is_zeroed;     /* at birth, padding and all */
    Object *padding;    /* a cell for each byte, once something is stored between the cells */
};

typedef struct Frame {
    const FunctionDecl *function;
    const Site *call;      /* NULL for the graph's own function */
    const Tree *call_tree; /* likewise */
    const Cell *arguments; /* as the call has them */
    const Tree *statement; /* the expression that is being evaluated for its effects alone */
    Object **variables;
    Object *result;
    int born, depth;
} Frame;

/* A cell and its value: in the journal, the one that a store replaced. */
typedef struct {
    Object *object;
    int offset;
    Cell value;
} Change;

typedef ARRAY(Change) Changes;

/* The condition of a run-time branch that is being followed. */
typedef struct Assumption {
    const Tree *tree;
    const Size *condition; /* NULL if it depends on tensors */
    bool holds;
    const struct Assumption *outer;
} Assumption;

typedef struct {
    Run *run;
    Arena *arena;
    Builder builder;
    SizePool *sizes;

    Frame *frame;
    Object **statics;
    const struct Builtin **builtins; /* by FunctionDecl.index */
    int64_t steps;
    int nesting;

    Changes journal; /* the undo log: see memory.h */
    int clock;
    int watched; /* stores to objects born before this go into the journal */

    const Assumption *assumptions;
    const Assumption *loop_conditions; /* of the run-time loops whose bodies are being followed */
    const Tree *loop_test;             /* the condition of a run-time loop, while it is evaluated */
    const Size *loop_trip;             /* of that loop */
    ARRAY(Conflict *) used_conflicts;
    const struct Continuation *restarting; /* the loop that a FLOW_RESTART is bound for */
    bool compared_sizes; /* a run-time size has been compared since this was cleared */
    bool lost_track;     /* poison hid a store, so an unset cell proves nothing */

    Map asserted; /* the conditions on sizes that the graph asserts on every path, by Size */

    const Symbol *rank;     /* stands for any rank of this run (a peer), or NULL */
    const Site *rank_cause; /* the dt_rank that last decided something */
    Map pinned;             /* pin_size's results, by Size */
    Map valid_groups;       /* those that group_of_peers has passed */

    ARRAY(struct PendingType) pending_types; /* located_types.c's own */
    int *recent_pending_types;               /* likewise */
    Arena *pending_arena;                    /* apart, so that they do not count toward the limit */
} Machine;

static inline Cell integer_cell(int64_t value) {
    return (Cell){CELL_INTEGER, .integer = value};
}

static inline Cell real_cell(double value) {
    return (Cell){CELL_REAL, .real = value};
}

static inline Cell tensor_cell(const Edge *edge) {
    return (Cell){edge->poisoned ? CELL_POISON : CELL_TENSOR, .edge = edge};
}

static inline Cell scalar_cell(const Edge *edge) {
    return (Cell){CELL_SCALAR, .edge = edge};
}

static inline bool is_number(Cell cell) {
    return cell.kind >= CELL_INTEGER && cell.kind <= CELL_SCALAR;
}

static inline bool is_null(Cell cell) {
    return cell.kind == CELL_POINTER && !cell.object;
}

static inline bool points_to_data(Cell cell) {
    return cell.kind == CELL_BYTE_POINTER || (cell.kind == CELL_POINTER && cell.object);
}

#define POISON ((Cell){CELL_POISON})
#define NULL_POINTER ((Cell){CELL_POINTER})

/* ---- run.c ---- */

const Site *site_at(Machine *machine, const Tree *tree); /* lasts as long as the run */

/* For an error after which there is a way to go on. */
Finding *complain(Machine *machine, Code code, const Tree *tree, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* For one after which there is none: it ends the run. */
_Noreturn void halt(Machine *machine, Code code, const Tree *tree, const char *format, ...)
    PRINTF_LIKE(4, 5);

/* Counts work, and halts at the limits on steps and memory. */
void spend(Machine *machine, const Tree *tree, int64_t steps);

/* Brackets each level of recursion, and halts before the stack would run out. */
static inline void descend_into(Machine *machine, const Tree *tree) {
    machine->steps++;
    if (++machine->nesting > MAX_NESTING)
        halt(machine, CODE_LIMIT_EXCEEDED, tree,
             "calls, statements and run-time branches nest more than %d deep", MAX_NESTING);
}

static inline void ascend(Machine *machine) {
    machine->nesting--;
}

/* ---- expression.c ---- */

Cell evaluate(Machine *machine, const Tree *tree);
Cell call_function(Machine *machine, const FunctionDecl *function, const Tree *call,
                   const Cell *arguments);

#endif
