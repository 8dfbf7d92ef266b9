/* The plan: a list of steps over buffers, which is everything that a run does, for any sizes.
 * `dtypec emit --target plan` prints it. */
#ifndef CODEGEN_PLAN_PLAN_H
#define CODEGEN_PLAN_PLAN_H

#include "codegen/emit/emit.h"
#include "codegen/ir/call.h"
#include "codegen/ir/tensor_layout.h"

/* One function of the generated source. Kernels with the same text share it. */
typedef struct GeneratedFunction {
    int index;
    const char *name;
    const char *stem, *comment; /* for a name, and to go above it */
    const char *pattern;        /* its source, with NAME_MARK for the name */

    /* On CUDA, a function that many runs never launch is left out of the plan's `source`, and is
     * compiled at its first launch. This is then the text that holds it, which needs the same
     * prelude. */
    const Text *deferred;
    const char *text; /* on CUDA: its own source, to compile it alone */
} GeneratedFunction;

void function_print(Text *source, const GeneratedFunction *function, const char *name);

typedef struct Buffer {
    const Value *value; /* that owns it */
    int index;
    const Size *bytes;
    int alignment; /* of the widest dtype that it is read as */

    /* Its live range, in steps. `last_step` is -1 if no step uses it. */
    int first_step, last_step;
    int last_setup_step; /* that uses it, if any does */

    /* Set if it may share memory with buffers whose live ranges are disjoint. It is an upper bound
     * of `bytes` that is known when the run starts. */
    const Size *max_bytes;
} Buffer;

typedef enum {
    STEP_KERNEL,
    STEP_CALL,       /* `value` is the call */
    STEP_DECODING,   /* if the sizes allow, does the steps up to `target` in one launch */
    STEP_COLLECTIVE, /* `value` is the collective, or the barrier */
    STEP_ASSIGN,     /* from operand 1 of `value` to operand 0 */
    STEP_REQUIRE,    /* the node's requirements, or an assertion of `value->size` */
    STEP_LET,        /* `value` says which symbol, and its size */
    STEP_SINK,       /* records that operand 0 holds an output, or a state's next value */
    STEP_BRANCH,     /* to `target`, unless operand 0 is true, or `value->size` is not 0 */
    STEP_JUMP,       /* to `target` */
    STEP_ENTER_LOOP, /* sets the trip count to 0 */
    STEP_REPEAT,     /* one more trip of the loop that step `target` entered */
} StepKind;

typedef struct {
    StepKind kind;
    const Value *value;
    int target;
    int loop; /* the STEP_ENTER_LOOP of the innermost enclosing loop, or -1 */

    bool has_epilogue; /* a call does the next step too: see runtime/cpu/epilogue.h */

    /* In a multi-tensor launch: how many of its steps there are from this one on. The first does
     * them all. See multi_tensor.h. */
    int members;

    ARRAY(Buffer *) buffers; /* that it reads or writes */

    const struct DecodingLaunch *decoding; /* without its kernels */
    const Kernel *kernel;                  /* its outline only: no indices or instructions */
    ARRAY(KernelVariant) variants;         /* the first that suits the run's sizes is used */
} Step;

typedef ARRAY(Step) Steps;

typedef struct {
    const Graph *graph;
    const IrProgram *program;
    Target target;

    Steps setup; /* steps that depend only on parameters, and run once */
    Steps steps;
    bool can_fault;     /* some kernel checks an index, a divisor or an assertion */
    bool is_repeatable; /* the sizes alone decide what a run launches, and with what arguments */

    ARRAY(Buffer *) buffers;
    ARRAY(const Call *) calls;

    ARRAY(GeneratedFunction *) functions;
    int max_arguments;

    /* The prelude, and the functions that are compiled at once. It has an arena of its own, which
     * also holds every function's stem, comment and pattern. An executable frees that arena once
     * the plan is loaded, so a run must read none of them. */
    Text source;
    size_t prelude_length;
    Text decoding_source; /* compiled as a whole, when a decoding kernel is first needed */
    Text lazy_source;     /* the lazy variants, each of which is compiled alone */
} Plan;

/* Adds sizes to the graph's pool. */
Status plan_build(Arena *arena, const Graph *graph, Target target, Plan **plan, Error *error);

/* Likewise, where some of the caller's tensors are not dense and row-major. */
Status plan_build_for_layouts(Arena *arena, const Graph *graph, Target target,
                              const Layouts *layouts, Plan **plan, Error *error);

/* Finds each buffer's live range and `max_bytes`. A part of plan_build. */
void plan_find_lifetimes(Arena *arena, Plan *plan);

/* The minimum memory traffic of a kernel or call at these sizes, in bytes. */
double step_traffic(const Step *step, const int64_t *symbols);

/* For people. Steps that do the same work have the same label. If call_label's `symbols` is NULL,
 * run-time sizes are shown by name. */
const char *step_label(Arena *arena, const Step *step, const int64_t *symbols);
const char *call_label(Arena *arena, const Call *call, const int64_t *symbols);
void plan_print(Text *text, const Plan *plan);

#endif
