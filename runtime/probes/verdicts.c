/* An entry is a byte for the outcome, one that says whether the dependent launch is at fault, and
 * then the reason with its NUL. */
#include "runtime/probes/verdicts.h"

#include "runtime/cuda/inventory.h"

enum { OUTCOME, BLAMES_LAUNCH, REASON };

static bool read_verdict(const Hearing *hearing, const char *key, Verdict *verdict) {
    Bytes entry;
    if (!cache_get(hearing->cache, hearing->arena, key, &entry) || entry.length <= REASON ||
        entry.bytes[entry.length - 1] || (unsigned char)entry.bytes[OUTCOME] > BROKEN)
        return false;
    *verdict = (Verdict){(unsigned char)entry.bytes[OUTCOME],
                         entry.bytes[BLAMES_LAUNCH] ? FEATURE_DEPENDENT_LAUNCH : verdict->feature,
                         entry.bytes + REASON};
    return true;
}

static void write_verdict(const Hearing *hearing, const char *key, const Verdict *verdict) {
    char head[REASON] = {[OUTCOME] = (char)verdict->outcome,
                         [BLAMES_LAUNCH] = (char)(verdict->feature == FEATURE_DEPENDENT_LAUNCH)};
    Text entry = {hearing->arena};
    text_append(&entry, head, sizeof head);
    text_put(&entry, verdict->reason);
    cache_put(hearing->cache, hearing->arena, key, (Bytes){entry.bytes, entry.length + 1});
}

Status verdicts_recall(Hearing *hearing, bool afresh, Error *error) {
    Arena *arena = hearing->arena;
    hearing->verdicts = NEW_ARRAY(arena, Verdict, hearing->probes.count);
    hearing->keys = NEW_ARRAY(arena, const char *, hearing->probes.count);
    for (int i = 0; i < hearing->probes.count; i++) {
        const Probe *probe = &hearing->probes.items[i];
        Verdict *verdict = &hearing->verdicts[i];
        *verdict = (Verdict){PASSED, probe->feature, ""};
        Text key = {arena};
        text_format(&key, "dtypec " DTYPEC_VERSION " probe of %s: %s, %d\n",
                    feature_name(probe->feature), probe_name(arena, probe),
                    probe_has_chain(probe, hearing->backend->target));
        Error absence;
        Status status = cuda_identify(hearing->backend, probe->feature, &key, &absence);
        if (status == DTYPEC_UNAVAILABLE)
            *verdict =
                (Verdict){MISSING, probe->feature, arena_format(arena, "%s", absence.message)};
        else if (status)
            return FAIL(error, status, "%s", absence.message);
        else if (afresh || !read_verdict(hearing, key.bytes, verdict))
            hearing->keys[i] = key.bytes;
    }
    return DTYPEC_OK;
}

void verdicts_start(Hearing *hearing) {
    Probes open = {0};
    for (int i = 0; i < hearing->probes.count; i++)
        if (hearing->keys[i])
            PUSH(hearing->arena, &open, hearing->probes.items[i]);
    if (open.count)
        hearing->trial = trial_start(hearing->arena, open, hearing->gpu, hearing->backend->target,
                                     hearing->cache->folder);
}

/* A kernel that faults takes the whole context with it, and nothing can fall back in this process.
 * The verdicts are kept, so that the next one does. */
Status verdicts_finish(Hearing *hearing, Error *error) {
    if (!hearing->trial)
        return DTYPEC_OK;
    Verdict *reached = NEW_ARRAY(hearing->arena, Verdict, hearing->probes.count);
    Status status = trial_finish(hearing->trial, reached, error);
    if (status && !cuda_has_faulted(hearing->backend))
        return status;
    for (int i = 0, next = 0; i < hearing->probes.count; i++) {
        if (!hearing->keys[i])
            continue;
        hearing->verdicts[i] = reached[next++];
        if (!status || hearing->verdicts[i].outcome == BROKEN)
            write_verdict(hearing, hearing->keys[i], &hearing->verdicts[i]);
        hearing->keys[i] = NULL;
    }
    if (status)
        error_prefix(error,
                     "the GPU faulted, so the next process will do without its fast paths: ");
    return status;
}
