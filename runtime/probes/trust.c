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

static void add_note(Session *session, const char *note) {
    const char *notes = session->info.notes;
    session->info.notes = arena_format(&session->arena, "%s%s\n", notes, note);
}

/* Takes the features that are at fault out of the target. False if there were none. */
static bool distrust(Session *session, const Hearing *hearing) {
    Target *target = &session->backend->target;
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
        add_note(session, note.bytes);
    }
    return target->features != before;
}

static bool is_unprobed(void) {
    const char *setting = secure_getenv("DTYPEC_NO_PROBES");
    return setting && *setting;
}

/* With `plan`, it is loaded meanwhile, unless the target is known to change. */
static Status hear(Session *session, Probes probes, const Plan *plan, Error *error) {
    Backend *backend = session->backend;
    Hearing hearing = {arena_child(session->words), backend, session->gpu, &session->cache, probes};
    TRY(verdicts_recall(&hearing, is_unprobed(), error));
    if (distrust(session, &hearing))
        return DTYPEC_OK;
    if (!is_unprobed())
        verdicts_start(&hearing);
    /* If a probe faults the GPU, loading fails too, and the verdicts must still be kept. */
    Status loaded = plan ? backend->load(backend, plan, &session->cache, error) : DTYPEC_OK;
    TRY(verdicts_finish(&hearing, error));
    TRY(loaded);
    distrust(session, &hearing);
    arena_free(hearing.arena);
    return DTYPEC_OK;
}

/* The plan's probes of the decoding kernels, or its others, or both. */
static Probes choose_probes(Session *session, bool decoding, bool others) {
    Probes all = probes_for_plan(session->words, session->plan), chosen = {0};
    for (int i = 0; i < all.count; i++)
        if (all.items[i].feature == FEATURE_DECODING ? decoding : others)
            PUSH(session->words, &chosen, all.items[i]);
    return chosen;
}

/* A model with state is most likely a decoder, and ranks can agree only at the start. */
static bool can_decoding_wait(const Session *session) {
    const Steps *steps = &session->plan->steps;
    for (int i = 0; i < steps->count; i++)
        if (steps->items[i].fused && size_is(steps->items[i].fused->when, 1))
            return false;
    return !session->states.count && !session->world;
}

/* What every rank works out for itself must come out the same on all, or they might take different
 * branches. So all keep only the features that all have, and go round together. */
static Status agree_with_ranks(Session *session, bool *is_settled, Error *error) {
    Ranks *ranks = session->world->ranks;
    Target *target = &session->backend->target;
    unsigned own[] = {session->plan->target.features, target->features}, theirs[2];
    unsigned planned = 0, common = target->features;
    const Bytes *all;
    TRY(ranks_share(ranks, session->words, "fast paths to compare",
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
            add_note(session, arena_format(session->words, "\"%s\" is off, as on another rank",
                                           feature_name(feature)));
    target->features = common;
    *is_settled = planned == common;
    return DTYPEC_OK;
}

Status probes_load_plan(Session *session, bool *is_loaded, Error *error) {
    Backend *backend = session->backend;
    const Plan *plan = session->plan;
    *is_loaded = true;
    if (!backend->target.cuda || session->is_probe) {
        session->has_probed_decoding = true;
        return backend->load(backend, plan, &session->cache, error);
    }
    session->has_probed_decoding = !can_decoding_wait(session);
    TRY(hear(session, choose_probes(session, session->has_probed_decoding, true), plan, error));
    *is_loaded = backend->target.features == plan->target.features;
    return session->world ? agree_with_ranks(session, is_loaded, error) : DTYPEC_OK;
}

Status probes_allow_decoding(Session *session, bool *is_trusted, Error *error) {
    const Target *target = &session->backend->target;
    while (!session->has_probed_decoding) {
        if (session->backend->capture)
            return FAIL(error, DTYPEC_BAD_INPUT, NOT_WARMED_UP);
        unsigned before = target->features;
        TRY(hear(session, choose_probes(session, true, false), NULL, error));
        session->has_probed_decoding =
            target->features == before || !target_has(*target, FEATURE_DECODING);
    }
    *is_trusted = target_has(*target, FEATURE_DECODING);
    return DTYPEC_OK;
}
