/* Lists the ops that cannot run, a line for each. An Error has room for only some of them. */
#ifndef CLI_COMMANDS_UNSUPPORTED_H
#define CLI_COMMANDS_UNSUPPORTED_H

#include "cli/commands/job.h"
#include "formats/dtg.h"

void warn_of_unsupported(Arena *arena, Graphs graphs);

/* DTYPEC_UNSUPPORTED if there are any. Of the ranks of a job, the first lists them. */
Status refuse_unsupported(Arena *arena, Graphs graphs, const Job *job, Error *error);

#endif
