/* Checks many model files, several at a time. */
#ifndef DRIVER_BATCH_H
#define DRIVER_BATCH_H

#include "driver/setup.h"

typedef struct {
    const char *path;
    bool named; /* by the user, rather than found in a folder */

    Analysis analysis;   /* without graphs; empty after a failure */
    const char *failure; /* why it could not be checked, or NULL */
} ModelFile;

typedef ARRAY(ModelFile) ModelFiles;
typedef ARRAY(UnsavedText) UnsavedTexts;

/* Fills in each file's analysis or failure. `unsaved` texts are read instead of what is on disk.
 * One file's failure does not stop the others, and the results do not depend on the number of
 * jobs. */
Status batch_check(Arena *arena, const DriverOptions *options, const UnsavedTexts *unsaved,
                   ModelFiles *models, Error *error);

#endif
