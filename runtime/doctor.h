/* What this machine has for running models, and whether it works. */
#ifndef RUNTIME_DOCTOR_H
#define RUNTIME_DOCTOR_H

#include <stdbool.h>

#include "base/arena.h"

typedef struct {
    enum { FINDING_OK, FINDING_MISSING, FINDING_FAILED } state;
    const char *subject;
    const char *detail; /* a version and a path; or else why not, and how to fix that */
} Finding;

typedef struct {
    ARRAY(Finding) findings;
    bool can_run; /* on the CPU, or on some GPU */
} Checkup;

/* Runs every probe on every GPU again, and caches the results. */
void doctor_examine(Arena *arena, Checkup *checkup);

#endif
