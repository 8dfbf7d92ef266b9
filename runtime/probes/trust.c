/* A session takes a fast path on a GPU only once the path's probe has passed there. A path that
 * fails leaves the target, and the session is planned again without it. That may bring in paths
 * that the first plan did not take, so it goes round until nothing changes.
 *
 * Probes nearly always pass, so the plan is compiled while they run.
 *
 * The decoding kernels are the exception. Most encoders never launch them, and where sizes decide
 * that, the steps that they stand for stay in the plan. So their probes can wait until one is
 * wanted, with no new plan. */
#include <stdlib.h>

#include "codegen/schedule/cuda_decoding.h"
#include "runtime/distributed/world.h"
#include "runtime/probes/verdicts.h"

static void add_note(Executable *executable, const char *note) {
    const char *notes = executable->info.notes;
    executable->info.notes = arena_format(&executable->arena, "%s%s\n", notes, note);
}

/* Takes the features that are at fault out of the target. False if there were none. */
static bool distrust(Executable *executable, const Hearing *hearing) {
    Target *target = &executable->backend->target;
    unsigned before = target->features;
    for (int i = 0; i < hearing->probes.count; i++) {
        const Verdict *verdict = &hearing->verdicts[i];
        const Probe *probe = &hearing->probes.items[i];
        if (verdict->outcome == PASSED || !target_has(*target, verdict->feature))
            continue;
        target_remove(target, verdict->feature);
        Text note = {hearing->arena};
        text_format(&note,
                    "\"%s\" is off, and a slower path serves: ", feature_name(verdict->feature));
        if (verdict->outcome != MISSING)
            text_format(&note, "the probe of %s (%s) failed: ", feature_name(probe->feature),
                        probe_name(hearing->arena, probe));
        text_put(&note, verdict->reason);
        if (verdict->outcome != MISSING)
            text_put(&note, "; see dtypec doctor");
        add_note(executable, note.bytes);
    }
    return target->features != before;
}

static bool is_unprobed(void) {
    const char *setting = secure_getenv("DTYPEC_NO_PROBES");
    return setting && *setting;
}

/* With `plan`, it is loaded meanwhile, unless the target is known to change. */
static Status hear(Executable *executable, Probes probes, const Plan *plan, Error *error) {
    Backend *backend = executable->backend;
    Hearing hearing = {arena_child(executable->temporary), backend, executable->gpu,
                       &executable->cache, probes};
    TRY(verdicts_recall(&hearing, is_unprobed(), error));
    if (distrust(executable, &hearing))
        return DTYPEC_OK;
    if (!is_unprobed())
        verdicts_start(&hearing);
    /* If a probe faults the GPU, loading fails too, and the verdicts must still be kept. */
    Status loaded = plan ? backend->load(backend, plan, &executable->cache, error) : DTYPEC_OK;
    TRY(verdicts_finish(&hearing, error));
    TRY(loaded);
    distrust(executable, &hearing);
    arena_free(hearing.arena);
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
        if (steps->items[i].fused && size_is(steps->items[i].fused->when, 1))
            return false;
    return !executable->states.count && !executable->world;
}

/* What every rank works out for itself must come out the same on all, or they might take different
 * branches. So all keep only the features that all have, and go round together. */
static Status agree_with_ranks(Executable *executable, bool *is_settled, Error *error) {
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
    *is_settled = planned == common;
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
    TRY(hear(executable, choose_probes(executable, executable->has_probed_decoding, true), plan,
             error));
    *is_loaded = backend->target.features == plan->target.features;
    return executable->world ? agree_with_ranks(executable, is_loaded, error) : DTYPEC_OK;
}

Status probes_allow_decoding(Executable *executable, bool *is_trusted, Error *error) {
    const Target *target = &executable->backend->target;
    while (!executable->has_probed_decoding) {
        if (executable->backend->capture)
            return FAIL(error, DTYPEC_BAD_INPUT, NOT_WARMED_UP);
        unsigned before = target->features;
        TRY(hear(executable, choose_probes(executable, true, false), NULL, error));
        executable->has_probed_decoding =
            target->features == before || !target_has(*target, FEATURE_DECODING);
    }
    *is_trusted = target_has(*target, FEATURE_DECODING);
    return DTYPEC_OK;
}
