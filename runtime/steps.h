/* The steps that put work on the device. steps.c runs them, and all the others. */
#ifndef RUNTIME_STEPS_H
#define RUNTIME_STEPS_H

#include "runtime/executable.h"

Status run_kernel(Executable *executable, const Step *step, Error *error);

/* Adds one to `*next` if it has done the next step too. */
Status run_call(Executable *executable, const Step *step, int *next, Error *error);

/* Moves `*next` past the steps that it has done, if it suits this run. */
Status run_fused(Executable *executable, const Step *step, int *next, Error *error);

/* Makes room for what the launch's variant writes, and fills in its arguments. */
Status bind_arguments(Executable *executable, const Step *step, const Launch *launch, Error *error);

/* The 64 bits that a kernel is passed for the argument. */
Status evaluate_argument(const Executable *executable, const Step *step, const Argument *argument,
                         uint64_t *bits, Error *error);

#endif
