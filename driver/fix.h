/* dtypec check --fix */
#ifndef DRIVER_FIX_H
#define DRIVER_FIX_H

#include "driver/batch.h"

typedef struct {
    const char *path;
    int fixes;
} FixedFile;

typedef ARRAY(FixedFile) FixedFiles;

/* The fix of this diagnostic that --fix would try, or NULL. */
const Fix *fix_of(const Diagnostic *diagnostic);

/* Applies the fixes of the checked files in memory, and checks all the files again. Only edits that
 * add no error to any file are kept. Each file is then saved atomically, and appended to `saved`.
 * On success `models` has the analyses of what is now on disk. */
Status fix_models(Arena *arena, const DriverOptions *options, ModelFiles *models, FixedFiles *saved,
                  Error *error);

#endif
