/* A fast path is used on a GPU only after its probe has passed there. If a probe fails, its feature
 * is removed from the target, and the model is planned again. The new plan may use paths that the
 * first did not, so this repeats until nothing changes.
 *
 * Probes nearly always pass, so the plan is compiled while they run.
 *
 * The decoding kernels are the exception. Most encoders never launch them, and if run-time sizes
 * decide that, the steps that they replace stay in the plan. So their probes can wait until one is
 * needed, and a failure needs no new plan. */
#include <stdlib.h>

#include "codegen/schedule/cuda_decoding.h"
#include "runtime/distributed/world.h"
#include "runtime/probes/batch.h"

static void add_note(Executable *executable, const char *note) {
    const char *notes = executable->info.notes;
    executable->info.notes = arena_format(&executable->arena, "%s%s\n", notes, note);
}

/* Takes the features that are at fault out of the target. False if there were none. */
static bool remove_failed_features(Executable *executable, const ProbeBatch *batch) {
    Target *target = &executable->backend->target;
    unsigned before = target->features;
    for (int i = 0; i < batch->probes.count; i++) {
        const ProbeResult *result = &batch->results[i];
        const Probe *probe = &batch->probes.items[i];
        if (result->outcome == PROBE_PASSED || !target_has(*target, result->feature))
            continue;
        target_remove(target, result->feature);
        Text note = {batch->arena};
        text_format(&note,
                    "\"%s\" is off, so a slower path is used: ", feature_name(result->feature));
        if (result->outcome != PROBE_UNAVAILABLE)
            text_format(&note, "the probe of %s (%s) failed: ", feature_name(probe->feature),
                        probe_name(batch->arena, probe));
        text_put(&note, result->reason);
        if (result->outcome != PROBE_UNAVAILABLE)
            text_put(&note, "; see dtypec doctor");
        add_note(executable, note.bytes);
    }
    return target->features != before;
}

static bool are_probes_off(void) {
    const char *setting = secure_getenv("DTYPEC_NO_PROBES");
    return setting && *setting;
}

/* `plan`, unless it is NULL, is loaded while they run. It is not if the target is known to
 * change. */
static Status run_probes(Executable *executable, Probes probes, const Plan *plan, Error *error) {
    Backend *backend = executable->backend;
    ProbeBatch batch = {arena_child(executable->temporary), backend, executable->gpu,
                        &executable->cache, probes};
    TRY(probe_batch_look_up(&batch, are_probes_off(), error));
    if (remove_failed_features(executable, &batch))
        return DTYPEC_OK;
    if (!are_probes_off())
        probe_batch_start(&batch);
    /* If a probe faults the GPU, loading fails too, and the results must still be cached. */
    Status loaded = plan ? backend->load(backend, plan, &executable->cache, error) : DTYPEC_OK;
    TRY(probe_batch_finish(&batch, error));
    TRY(loaded);
    remove_failed_features(executable, &batch);
    arena_free(batch.arena);
    return DTYPEC_OK;
}

/* The plan's probes of the decoding kernels, or its others, or both. */
static Probes choose_probes(Executable *executable, bool decoding, bool others) {
    Probes all = probes_for_plan(executable->temporary, executable->plan), chosen = {0};
    for (int i = 0; i < all.count; i++)
        if (all.items[i].feature == FEATURE_DECODING ? decoding : others)
            PUSH(executable->temporary, &chosen, all.items[i]);
    return chosen;
}

/* A model with state is most likely a decoder, and ranks can agree only at the start. */
static bool can_decoding_wait(const Executable *executable) {
    const Steps *steps = &executable->plan->steps;
    for (int i = 0; i < steps->count; i++)
        if (steps->items[i].decoding && size_is(steps->items[i].decoding->when, 1))
            return false;
    return !executable->states.count && !executable->world;
}

/* What each rank computes for itself must come out the same on all, or they might take different
 * branches. So all keep only the features that all have, and plan again together. */
static Status agree_with_ranks(Executable *executable, bool *is_plan_valid, Error *error) {
    Ranks *ranks = executable->world->ranks;
    Target *target = &executable->backend->target;
    unsigned own[] = {executable->plan->target.features, target->features}, theirs[2];
    unsigned planned = 0, common = target->features;
    const Bytes *all;
    TRY(ranks_share(ranks, executable->temporary, "fast paths to compare",
                    (Bytes){(const char *)own, sizeof own}, &all, error));
    for (int rank = 0; rank < ranks->count; rank++) {
        if (all[rank].length != sizeof theirs)
            return FAIL(error, DTYPEC_BAD_INPUT, "rank %d has another build of dtypec", rank);
        memcpy(theirs, all[rank].bytes, sizeof theirs);
        planned |= theirs[0];
        common &= theirs[1];
    }
    for (Feature feature = 0; feature < FEATURE_COUNT; feature++)
        if ((target->features & ~common) >> feature & 1)
            add_note(executable,
                     arena_format(executable->temporary, "\"%s\" is off, as on another rank",
                                  feature_name(feature)));
    target->features = common;
    *is_plan_valid = planned == common;
    return DTYPEC_OK;
}

Status probes_load_plan(Executable *executable, bool *is_loaded, Error *error) {
    Backend *backend = executable->backend;
    const Plan *plan = executable->plan;
    *is_loaded = true;
    if (!backend->target.cuda || executable->is_probe) {
        executable->has_probed_decoding = true;
        return backend->load(backend, plan, &executable->cache, error);
    }
    executable->has_probed_decoding = !can_decoding_wait(executable);
    TRY(run_probes(executable, choose_probes(executable, executable->has_probed_decoding, true),
                   plan, error));
    *is_loaded = backend->target.features == plan->target.features;
    return executable->world ? agree_with_ranks(executable, is_loaded, error) : DTYPEC_OK;
}

Status probes_allow_decoding(Executable *executable, bool *is_allowed, Error *error) {
    const Target *target = &executable->backend->target;
    while (!executable->has_probed_decoding) {
        if (executable->backend->capture)
            return FAIL(error, DTYPEC_BAD_INPUT, NOT_WARMED_UP);
        unsigned before = target->features;
        TRY(run_probes(executable, choose_probes(executable, true, false), NULL, error));
        executable->has_probed_decoding =
            target->features == before || !target_has(*target, FEATURE_DECODING);
    }
    *is_allowed = target_has(*target, FEATURE_DECODING);
    return DTYPEC_OK;
}
