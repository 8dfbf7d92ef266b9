/* The baselines of one command. Files of different projects may each have their own. */
#ifndef DRIVER_BASELINES_H
#define DRIVER_BASELINES_H

#include "driver/batch.h"
#include "driver/script.h"
#include "report/baseline.h"

/* Start with (Baselines){options, sources}. `sources` is as for source_find. */
typedef struct {
    const DriverOptions *options;
    Map *sources;
    ARRAY(Baseline *) all;
} Baselines;

/* Reads the baseline that the options name, if any, so that a bad one is refused early. */
Status baselines_begin(Baselines *baselines, Error *error);

/* These drop the diagnostics that the baseline accepts. With `write_baseline` they record them
 * instead, unless the check did not see all of the code. */
Status baselines_apply_to_model(Baselines *baselines, ModelFile *model, Error *error);
Status baselines_apply_to_script(Baselines *baselines, ScriptCheck *check, Error *error);

#endif
