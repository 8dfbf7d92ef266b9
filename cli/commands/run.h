/* From the command line to a session, for `run` and `bench`. */
#ifndef CLI_COMMANDS_RUN_H
#define CLI_COMMANDS_RUN_H

#include "cli/command.h"
#include "formats/tensor_file.h"

typedef ARRAY(Tensor) Tensors;

typedef struct {
    Arena *arena;
    const Arguments *arguments;
    struct Job *job;
    const TensorFile *inputs, *weights; /* either may be NULL */
    dtypec_model *model;
    dtypec_session *session;
} Run;

/* Opens the files, and checks or loads the model. */
Status run_load(Run *run, Invocation *invocation, Error *error);

/* Makes the session, and finds the inputs to give it. */
Status run_start(Run *run, Tensors *inputs, Error *error);

/* Says on standard error which fast paths the session does without. */
void run_report_notes(const Run *run);

#endif
