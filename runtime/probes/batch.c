/* A cache entry is a byte for the outcome, one that says whether the dependent launch is at fault,
 * and then the reason with its NUL. */
#include "runtime/probes/batch.h"

#include "runtime/cuda/inventory.h"

enum { OUTCOME, BLAMES_LAUNCH, REASON };

static bool read_result(const ProbeBatch *batch, const char *key, ProbeResult *result) {
    Bytes entry;
    if (!cache_get(batch->cache, batch->arena, key, &entry) || entry.length <= REASON ||
        entry.bytes[entry.length - 1] || (unsigned char)entry.bytes[OUTCOME] > PROBE_FAILED)
        return false;
    *result = (ProbeResult){(unsigned char)entry.bytes[OUTCOME],
                            entry.bytes[BLAMES_LAUNCH] ? FEATURE_DEPENDENT_LAUNCH : result->feature,
                            entry.bytes + REASON};
    return true;
}

static void write_result(const ProbeBatch *batch, const char *key, const ProbeResult *result) {
    char head[REASON] = {[OUTCOME] = (char)result->outcome,
                         [BLAMES_LAUNCH] = (char)(result->feature == FEATURE_DEPENDENT_LAUNCH)};
    Text entry = {batch->arena};
    text_append(&entry, head, sizeof head);
    text_put(&entry, result->reason);
    cache_put(batch->cache, batch->arena, key, (Bytes){entry.bytes, entry.length + 1});
}

Status probe_batch_look_up(ProbeBatch *batch, bool ignores_cache, Error *error) {
    Arena *arena = batch->arena;
    batch->results = NEW_ARRAY(arena, ProbeResult, batch->probes.count);
    batch->keys = NEW_ARRAY(arena, const char *, batch->probes.count);
    for (int i = 0; i < batch->probes.count; i++) {
        const Probe *probe = &batch->probes.items[i];
        ProbeResult *result = &batch->results[i];
        *result = (ProbeResult){PROBE_PASSED, probe->feature, ""};
        Text key = {arena};
        text_format(&key, "dtypec " DTYPEC_VERSION " probe of %s: %s, %d\n",
                    feature_name(probe->feature), probe_name(arena, probe),
                    probe_has_chain(probe, batch->backend->target));
        Error absence;
        Status status = cuda_identify(batch->backend, probe->feature, &key, &absence);
        if (status == DTYPEC_UNAVAILABLE)
            *result = (ProbeResult){PROBE_UNAVAILABLE, probe->feature,
                                    arena_format(arena, "%s", absence.message)};
        else if (status)
            return FAIL(error, status, "%s", absence.message);
        else if (ignores_cache || !read_result(batch, key.bytes, result))
            batch->keys[i] = key.bytes;
    }
    return DTYPEC_OK;
}

void probe_batch_start(ProbeBatch *batch) {
    Probes pending = {0};
    for (int i = 0; i < batch->probes.count; i++)
        if (batch->keys[i])
            PUSH(batch->arena, &pending, batch->probes.items[i]);
    if (pending.count)
        batch->runner = probe_runner_start(batch->arena, pending, batch->gpu,
                                           batch->backend->target, batch->cache->folder);
}

/* A kernel that faults destroys the whole CUDA context, so this process cannot fall back. The
 * results are cached, so that the next one can. */
Status probe_batch_finish(ProbeBatch *batch, Error *error) {
    if (!batch->runner)
        return DTYPEC_OK;
    ProbeResult *fresh = NEW_ARRAY(batch->arena, ProbeResult, batch->probes.count);
    Status status = probe_runner_finish(batch->runner, fresh, error);
    if (status && !cuda_has_faulted(batch->backend))
        return status;
    for (int i = 0, next = 0; i < batch->probes.count; i++) {
        if (!batch->keys[i])
            continue;
        batch->results[i] = fresh[next++];
        if (!status || batch->results[i].outcome == PROBE_FAILED)
            write_result(batch, batch->keys[i], &batch->results[i]);
        batch->keys[i] = NULL;
    }
    if (status)
        error_prefix(error,
                     "the GPU faulted, so the next process will do without its fast paths: ");
    return status;
}
