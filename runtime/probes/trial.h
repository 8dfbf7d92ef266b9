/* Runs probes on a GPU, in sessions of their own, while the caller does something else. */
#ifndef RUNTIME_PROBES_TRIAL_H
#define RUNTIME_PROBES_TRIAL_H

#include "runtime/probes/probe.h"

typedef struct {
    enum {
        PASSED,
        WRONG,   /* the two sides differ */
        BROKEN,  /* the fast side did not run to its end */
        MISSING, /* its library is not installed */
    } outcome;
    Feature feature; /* that is at fault: the probe's own, or the dependent launch */
    const char *reason;
} Verdict;

typedef struct Trial Trial;

/* Freeing the arena waits for it. `cache_folder` may be NULL. */
Trial *trial_start(Arena *arena, Probes probes, int gpu, Target target, const char *cache_folder);

/* Waits, and gives a verdict for each probe. It fails if the plain side did not run, or memory ran
 * out; even then, verdicts of BROKEN are given. */
Status trial_finish(Trial *trial, Verdict *verdicts, Error *error);

#endif
