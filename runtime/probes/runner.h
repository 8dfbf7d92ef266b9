/* Runs probes on a GPU in background threads. Each probe's fast path is compared with its
 * fallback. */
#ifndef RUNTIME_PROBES_RUNNER_H
#define RUNTIME_PROBES_RUNNER_H

#include "runtime/probes/probe.h"

typedef struct {
    enum {
        PROBE_PASSED,
        PROBE_MISMATCH,    /* the fast path and the fallback differ */
        PROBE_FAILED,      /* the fast path did not run to its end */
        PROBE_UNAVAILABLE, /* its library is not installed */
    } outcome;
    Feature feature; /* the one at fault: the probe's own, or the dependent launch */
    const char *reason;
} ProbeResult;

typedef struct ProbeRunner ProbeRunner;

/* Freeing the arena waits for it. `cache_folder` may be NULL. */
ProbeRunner *probe_runner_start(Arena *arena, Probes probes, int gpu, Target target,
                                const char *cache_folder);

/* Waits, and gives a result for each probe. It fails if the fallbacks did not run, or memory ran
 * out. Even then, the results that are PROBE_FAILED are filled in. */
Status probe_runner_finish(ProbeRunner *runner, ProbeResult *results, Error *error);

#endif
