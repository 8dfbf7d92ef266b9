/* Expands paths of files and folders to a list of model files. */
#ifndef DRIVER_SEARCH_H
#define DRIVER_SEARCH_H

#include "driver/batch.h"

/* Lists each once: a file as it is, and for a folder the models beneath it, in order of name.
 * docs/build-integration.md says what counts as one. A folder with none is a failure. */
Status search_models(Arena *arena, const DriverOptions *options, Strings paths, ModelFiles *models,
                     Error *error);

#endif
