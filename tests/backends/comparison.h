/* Runs a graph on a back end and on the reference interpreter, and compares the two. */
#ifndef TESTS_BACKENDS_COMPARISON_H
#define TESTS_BACKENDS_COMPARISON_H

#include "graph/graph.h"
#include "tests/support/tensors.h"

typedef enum {
    /* Bit for bit, as the numerics contract promises. */
    EXACT,

    /* Each element within the 4 units in the last place that CUDA allows its maths functions. A
     * narrower float is worked out in f32, and so lands at most one value away. */
    FOUR_ULP,

    /* For one composite op or reduction, relative to its largest element: one rounding to the
     * result's dtype, and the drift of 32 in the dtype that it works in. */
    ONE_ROUNDING,

    /* For a whole model in f32: 1e-4 of the largest element. */
    WHOLE_MODEL,

    /* Both refuse every run, with the same status. */
    REFUSED,
} Agreement;

typedef enum {
    TYPICAL,
    AWKWARD, /* every input is filled by fill_awkward */
    TRAINED, /* matrices of parameters are as small as a trained model's, so errors do not grow */
} Values;

typedef struct {
    const Graph *graph;
    Agreement agreement;
    Values values;
    const char *runs; /* the sizes of each run of one session: "n=1, m=2 | n=9, m=0", or NULL */
} Comparison;

/* What runs the graphs that this process compares from now on. */
typedef enum {
    SESSIONS,
    EXECUTABLES,          /* on random strides, for which they were not compiled */
    EXECUTABLES_EXAMPLES, /* compiled for such strides, and with parameters as arguments */
} Runner;

void compare_through(Runner runner);

/* NULL if they agree, and else a line for each way in which they do not. */
const char *compare_with_reference(Arena *arena, const Comparison *comparison,
                                   dtypec_device device);

#endif
