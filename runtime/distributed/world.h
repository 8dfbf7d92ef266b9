/* A session's part in a run on several ranks. world.c sets it up, and collectives.c does the work
 * of each run. Where a session is alone, its `world` is NULL and there is nothing to do. */
#ifndef RUNTIME_DISTRIBUTED_WORLD_H
#define RUNTIME_DISTRIBUTED_WORLD_H

#include "runtime/distributed/collective_schedule.h"
#include "runtime/distributed/engine.h"
#include "runtime/executable.h"

typedef struct {
    Members members;
    void *handle; /* the engine's; NULL until it is joined */
} RankGroup;

typedef struct World {
    Ranks *ranks;
    Arena *scratch; /* for the messages of one meeting */
    CollectiveSchedule schedule;
    Engine *engine;
    ARRAY(RankGroup *) groups;
    RankGroup **group_of; /* by the id of a collective's node */

    bool is_broken;        /* an engine or a device has failed, here or on another rank */
    bool overwrites_state; /* a run writes over some state before it is known to succeed */
    bool is_under_way;     /* this run's steps have begun */
    bool has_corrupt_state;
} World;

/* ---- world.c, in the order of their use --------------------------------------------------- */

/* Checks the model against the number of ranks, and against the other ranks' models. Chooses the
 * GPU and the number of threads in `options`. */
Status world_join(Executable *executable, const dtypec_model *model, dtypec_options *options,
                  Error *error);

/* May exchange the session's GPU for the CPU, if the choice was left open. */
Status world_agree_on_device(Executable *executable, const dtypec_options *options, Error *error);

int world_rank(const Executable *executable);

/* Forms the groups of the plan, once the device has been loaded. */
Status world_connect(Executable *executable, Error *error);

/* Ends the start of a session, or a run, alike on every rank. `error` is not NULL. */
Status world_conclude(Executable *executable, Status status, Error *error);

void world_disconnect(Executable *executable);

/* ---- collectives.c ------------------------------------------------------------------------ */

/* Once the run's sizes are known, and before any of its work. */
Status world_begin_run(Executable *executable, Error *error);
Status world_run_collective(Executable *executable, const Value *value, Error *error);

/* As world_conclude, but first it waits for the device, if `waits`. */
Status world_end_run(Executable *executable, Status status, bool waits, Error *error);

#endif
