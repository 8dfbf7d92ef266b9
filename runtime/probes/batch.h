/* A batch of probes and their results. A result stays in the kernel cache for as long as the GPU,
 * its driver, the libraries and our kernels stay the same. */
#ifndef RUNTIME_PROBES_BATCH_H
#define RUNTIME_PROBES_BATCH_H

#include "runtime/backend.h"
#include "runtime/probes/runner.h"

typedef struct {
    Arena *arena;
    Backend *backend; /* which has been entered */
    int gpu;
    Cache *cache;
    Probes probes;

    ProbeResult *results; /* by probe. One that is not known yet counts as passed */
    const char **keys;    /* by probe, in the cache. NULL if the result is known */
    ProbeRunner *runner;
} ProbeBatch;

/* Finds the results that need no run: those of missing libraries, and those in the cache. The
 * caller has filled in the fields up to `probes`. */
Status probe_batch_look_up(ProbeBatch *batch, bool ignores_cache, Error *error);

/* Together, these run the other probes and cache their results. */
void probe_batch_start(ProbeBatch *batch);
Status probe_batch_finish(ProbeBatch *batch, Error *error);

#endif
