/* Lays a run's buffers out in one allocation. */
#include "runtime/packing.h"
#include "runtime/session.h"

enum {
    ALIGNMENT = 256, /* what cuBLAS prefers */
    SLACK = 32,      /* a buffer that has grown gets one part in this to spare */
};

/* 0 if the size is not valid. The step that needs the buffer will say so, if it is reached. */
static size_t max_bytes(const Session *session, const Buffer *buffer) {
    int64_t bytes;
    bool is_valid = buffer->max_bytes &&
                    size_evaluate(buffer->max_bytes, session->symbols.values, &bytes) &&
                    bytes > 0 && bytes < INT64_MAX / 4 / session->plan->buffers.count;
    return is_valid ? (size_t)bytes : 0;
}

static bool fits(const Session *session) {
    for (int i = 0; i < session->plan->buffers.count; i++)
        if (max_bytes(session, session->plan->buffers.items[i]) > session->memories[i].capacity)
            return false;
    return true;
}

void workspace_prepare(Session *session) {
    if (session->has_no_workspace || session->backend->capture || fits(session))
        return;
    const Plan *plan = session->plan;
    Placement *placements = NEW_ARRAY(session->words, Placement, plan->buffers.count);
    int count = 0;
    for (int i = 0; i < plan->buffers.count; i++) {
        const Buffer *buffer = plan->buffers.items[i];
        if (!buffer->max_bytes)
            continue;
        size_t bytes = max_bytes(session, buffer), before = session->memories[i].capacity;
        if (before && bytes > before)
            bytes += bytes / SLACK;
        bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        placements[count++] = (Placement){i, buffer->first_step, buffer->last_step, bytes};
    }
    size_t total = pack_buffers(session->words, placements, count);
    for (int i = 0; i < count; i++)
        memory_release(session, &session->memories[placements[i].buffer]);
    session->moves++;
    if (memory_reserve(session, &session->workspace, total, NULL))
        return;
    for (int i = 0; i < count; i++) {
        Placement place = placements[i];
        char *room = session->workspace.address + place.offset;
        session->memories[place.buffer] = (Memory){room, room, place.bytes};
    }
}
