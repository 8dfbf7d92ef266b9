/* Verdicts on probes, which are kept in the kernel cache for as long as the GPU, its driver, the
 * libraries and our kernels stay the same. */
#ifndef RUNTIME_PROBES_VERDICTS_H
#define RUNTIME_PROBES_VERDICTS_H

#include "runtime/backend.h"
#include "runtime/probes/trial.h"

typedef struct {
    Arena *arena;
    Backend *backend; /* which has been entered */
    int gpu;
    Cache *cache;
    Probes probes;

    Verdict *verdicts; /* by probe. One that is not known yet counts as passed */
    const char **keys; /* likewise; NULL where the verdict is known */
    Trial *trial;
} Hearing;

/* Finds the verdicts that need no trial: those on missing libraries and, unless `afresh`, those in
 * the cache. The caller has filled in the fields up to `probes`. */
Status verdicts_recall(Hearing *hearing, bool afresh, Error *error);

/* Between them, these try the other probes, and keep their verdicts. */
void verdicts_start(Hearing *hearing);
Status verdicts_finish(Hearing *hearing, Error *error);

#endif
