/* Synthetic tensors, for timing a model whose inputs or weights are not at hand. */
#ifndef CLI_COMMANDS_SYNTHETIC_INPUTS_H
#define CLI_COMMANDS_SYNTHETIC_INPUTS_H

#include "cli/commands/run.h"

/* Adds to the run's inputs each input and parameter that no file has. Their run-time sizes come
 * from --set, and from the shapes of those that were given. */
Status add_synthetic_inputs(Run *run, Error *error);

#endif
