/* Calls of the functions of model.h, whichever front end makes them.
 *
 * A front end looks a function up, and turns what it has for each parameter into an OpArgument: the
 * C evaluator its cells, and the public builder its tagged arguments. Checking those arguments, and
 * all that is particular to one op, happens here:
 *
 *     model_function_find("softmax", &function);     its parameters are a tensor and an int
 *     OpArgument arguments[] = {{.tensor = x}, {.integer = -1}};
 *     OpCall call = {builder, site, "dt_softmax", &function, arguments};
 *     op_call_bind(&call);
 *     op_call_apply(&call);                          the result is call.results[0]
 */
#ifndef ANALYZER_TYPING_CALL_H
#define ANALYZER_TYPING_CALL_H

#include "analyzer/typing/apply.h"

enum { MAX_PARAMETERS = 16 };

typedef struct {
    const Edge *edge; /* NULL if it is absent */
    const Spelling *spelling;
} TensorArgument;

/* The kind of its parameter says which member is set. */
typedef struct {
    union {
        TensorArgument tensor; /* TENSOR and INT_LITERAL */
        struct {
            int count;
            const TensorArgument *items;
        } tensors;
        struct {
            int count;
            const Size *const *items;
        } sizes;          /* SHAPE and SIZES */
        const Size *size; /* SIZE and LENGTH */
        int64_t integer;  /* BOOL, INT, INT64, ITEM and DTYPE */
        double real;
        const char *string; /* it must last as long as the builder */
        Ints ints;
        Reals reals;   /* REALS and ELEMENTS */
        Number number; /* FILL */
    };
    bool is_omitted; /* the caller left it out, so it is zero */
} OpArgument;

typedef struct OpCall OpCall;

typedef struct {
    const char *name; /* without its "dt_" */
    int parameter_count;
    const Parameter *parameters;
    int result_count;
    void (*apply)(OpCall *call);
    DType literal; /* of dt_float, dt_int and dt_bool: the dtype that their number must have */
    bool is_op;    /* it has a row in ops.def, which `op` then names */
    Op op;
} ModelFunction;

/* Finds any function that adds to the graph or changes how it is typed. Those that only ask, such
 * as dt_ndim, are each front end's own. */
bool model_function_find(const char *name, ModelFunction *function);

struct OpCall {
    Builder *builder;
    const Site *site;
    const char *name; /* in messages */
    const ModelFunction *function;
    const OpArgument *arguments; /* one for each parameter */

    /* An error has been reported, and the call will add no other. A front end sets this if it could
     * not read an argument, and gives a harmless value in its place. */
    bool failed;
    bool may_lack_region; /* an earlier error may have hidden the start of a region */

    /* Of a collective: see apply_collective. */
    GroupFormula *group;
    const Site *rank_cause;

    /* Filled in by op_call_bind, except for `varies`, which is the front end's. */
    Application application;

    /* Filled in by op_call_apply. After an error they are poisoned. */
    const Edge *results[MAX_RESULTS];
};

/* Checks the arguments, and makes an op's application of them. */
void op_call_bind(OpCall *call);

/* The check of one argument, for a function that a front end carries out itself. */
void op_call_check(OpCall *call, const Parameter *parameter, const OpArgument *argument);

/* It must follow op_call_bind even if that failed, since a region still begins. */
void op_call_apply(OpCall *call);

/* Reports on the call, with the function's name in front, and marks it as failed. */
Finding *op_call_reject(OpCall *call, Code code, const char *format, ...) PRINTF_LIKE(3, 4);

/* For dt_weight, whose application has no dtype, and for dt_input, dt_param and dt_state. */
void declare_tensor(OpCall *call);

/* ---- functions.c: those that have no row in ops.def, and dt_assert ---- */

const ModelFunction *find_function_without_row(const char *name);

/* Whether the rules take this tensor as a condition. If not, it reports an error about `name`. */
bool check_condition(Builder *builder, const Site *site, const char *name, const Edge *condition);

/* Adds a run-time check. False, after a finding, if the graph refuses it. */
bool add_assertion(Builder *builder, const Site *site, const Edge *condition, const char *message);

#endif
