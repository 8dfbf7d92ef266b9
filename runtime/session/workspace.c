/* Lays the buffers of a session's run out in one allocation. The layout is kept for as long as
 * every buffer fits in its place, so that a run at smaller sizes moves nothing. */
#include "runtime/packing.h"
#include "runtime/session/session.h"

enum { SLACK = 32 }; /* a buffer that has grown gets 1/32 extra, since it may grow again */

/* 0 if the size is not valid. The step that needs the buffer will say so, if it is reached. */
static size_t max_bytes(const Executable *executable, const Buffer *buffer) {
    int64_t bytes;
    bool is_valid = buffer->max_bytes &&
                    size_evaluate(buffer->max_bytes, executable->symbols.values, &bytes) &&
                    bytes > 0 && bytes < INT64_MAX / 4 / executable->plan->buffers.count;
    return is_valid ? (size_t)bytes : 0;
}

static bool fits(const Executable *executable) {
    const Plan *plan = executable->plan;
    for (int i = 0; i < plan->buffers.count; i++)
        if (max_bytes(executable, plan->buffers.items[i]) > executable->memories[i].capacity)
            return false;
    return true;
}

void workspace_prepare(Session *session) {
    Executable *executable = &session->executable;
    if (session->has_separate_buffers || executable->backend->capture || fits(executable))
        return;
    const Plan *plan = executable->plan;
    Placement *placements = NEW_ARRAY(executable->temporary, Placement, plan->buffers.count);
    int count = 0;
    for (int i = 0; i < plan->buffers.count; i++) {
        const Buffer *buffer = plan->buffers.items[i];
        if (!buffer->max_bytes)
            continue;
        size_t bytes = max_bytes(executable, buffer), before = executable->memories[i].capacity;
        if (before && bytes > before)
            bytes += bytes / SLACK;
        placements[count++] =
            (Placement){i, buffer->first_step, buffer->last_step, padded_for_packing(bytes)};
    }
    size_t total = pack_buffers(executable->temporary, placements, count);
    for (int i = 0; i < count; i++)
        memory_release(executable, &executable->memories[placements[i].buffer]);
    executable->address_changes++;
    if (memory_reserve(executable, &session->workspace, total, NULL))
        return;
    for (int i = 0; i < count; i++) {
        Placement place = placements[i];
        char *start = session->workspace.address + place.offset;
        executable->memories[place.buffer] = (Memory){start, start, place.bytes};
    }
}

static void pin(Session *session, Memory *memory) {
    if (memory->is_allocated)
        PUSH(&session->executable.arena, &session->pinned, memory->reserved);
    memory->is_allocated = false;
}

void workspace_pin(Session *session) {
    for (int i = 0; i < session->executable.plan->buffers.count; i++)
        pin(session, &session->executable.memories[i]);
    pin(session, &session->workspace);
}
