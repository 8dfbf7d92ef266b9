/* `dtypec run` as one of the ranks that mpirun has started. The ranks succeed or fail together, and
 * a message that they all have is printed once. Without mpirun there is no job, and each function
 * takes NULL. */
#ifndef CLI_COMMANDS_JOB_H
#define CLI_COMMANDS_JOB_H

#include "cli/command.h"

typedef struct Job Job;

/* Replaces {rank} in the paths, and calls `work`, with invocation->job set if there is a job.
 * `work` must pass any status that may differ between ranks through a function below. */
Status job_run(Invocation *invocation, Status (*work)(Invocation *invocation, Error *error),
               Error *error);

int job_rank(const Job *job);
const void *job_communicator(const Job *job); /* for dtypec_options */

/* `status`, unless another rank has failed. */
Status job_agree(Job *job, Status status, Error *error);

/* Reports diagnostics. In a job they wait for job_agree_on_model, which drops the copies. */
void job_report(Job *job, const Text *text);
Status job_agree_on_model(Job *job, Status status, Error *error);

typedef Status TensorWriter(Arena *arena, const char *path, const Tensor *tensors, int count,
                            Error *error);

/* Of the ranks that name one path, the lowest writes it. No file appears before all are written. */
Status job_write_outputs(Job *job, Arena *arena, const char *path, TensorWriter *writer,
                         const Tensor *tensors, int count, Error *error);

#endif
