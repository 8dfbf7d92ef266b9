/* Runs a graph as an executable on randomly strided tensors, in the place of a session. */
#ifndef TESTS_BACKENDS_STRIDED_RUNS_H
#define TESTS_BACKENDS_STRIDED_RUNS_H

#include "tests/backends/caller.h"

typedef struct StridedRuns StridedRuns;

/* `first` has the inputs and parameters of the first run. With `uses_examples`, parameters are
 * arguments too, and the kernels are compiled for that run's strides. */
Status strided_runs_open(Arena *arena, const Graph *graph, dtypec_device device,
                         const Tensors *first, bool uses_examples, StridedRuns **made,
                         Error *error);

/* Gives the outputs that were reached, and the failure of a check if there was one. A tensor that
 * it broadcasts is changed in `inputs` to match. Every second run has other strides than the first.
 * It is DTYPEC_BACKEND_ERROR if the run allocates, or writes to anything that it must not. */
Status strided_run(StridedRuns *runs, const Tensors *inputs, uint64_t seed, Tensors *outputs,
                   Error *error);

#endif
