/* The results that `python -m dtypec.script` leaves for the command. python/dtypec/handover.py
 * writes them, and describes their form. It is not a file format: both ends are of one release. */
#ifndef DRIVER_HANDOVER_H
#define DRIVER_HANDOVER_H

#include "driver/script.h"

/* Fills in the diagnostics, failure, summary and coverage. */
Status handover_read(Arena *arena, const char *path, ScriptCheck *check, Map *sources,
                     Error *error);

#endif
