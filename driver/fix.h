/* dtypec check --fix */
#ifndef DRIVER_FIX_H
#define DRIVER_FIX_H

#include "driver/batch.h"

/* The fix of this diagnostic that --fix would try, or NULL. */
const Fix *fix_of(const Diagnostic *diagnostic);

/* Makes the edits of the checked files' fixes in memory, and checks all the files again. Only edits
 * that bring no new error into any of them are kept, and then saved, each file whole or not at
 * all. On success `models` has the analyses of what is now on disk. */
Status fix_models(Arena *arena, const Arguments *arguments, ModelFiles *models, Error *error);

#endif
