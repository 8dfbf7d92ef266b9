/* The steps that put work on the device, for the interpreter in steps.c. */
#ifndef RUNTIME_STEPS_H
#define RUNTIME_STEPS_H

#include "runtime/executable.h"

Status run_kernel(Executable *executable, const Step *step, Error *error);

/* Does all the steps of a multi-tensor launch, given the first, and moves `*next` past them. */
Status run_multi_tensor(Executable *executable, const Step *step, int *next, Error *error);

/* `*next` is the step to run next. It is skipped if the call has done it as its epilogue. */
Status run_call(Executable *executable, const Step *step, int *next, Error *error);

/* If the decoding kernel suits this run, launches it and moves `*next` past the steps that it
 * replaces. Otherwise it does nothing, and those steps run. */
Status run_decoding(Executable *executable, const Step *step, int *next, Error *error);

/* Makes room for what the launch's variant writes, and fills in its arguments. */
Status bind_arguments(Executable *executable, const Step *step, const Launch *launch, Error *error);

/* The 64 bits that a kernel is passed for the argument. */
Status evaluate_argument(const Executable *executable, const Step *step, const Argument *argument,
                         uint64_t *bits, Error *error);

#endif
