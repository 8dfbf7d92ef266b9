/* Packs a run's buffers into one allocation: from the largest down, each goes into the lowest gap
 * among those that are alive at the same time. */
#include <stdlib.h>
#include <string.h>

#include "runtime/session.h"

enum {
    ALIGNMENT = 256, /* what cuBLAS prefers */
    SLACK = 32,      /* a buffer that has grown gets one part in this to spare */
};

typedef struct Placement {
    int buffer, first_step, last_step;
    size_t bytes, offset;
} Placement;

/* 0 if the size is not valid. The step that needs the buffer will say so, if it is reached. */
static size_t most_bytes(const Session *session, const Buffer *buffer) {
    int64_t bytes;
    bool is_valid = buffer->most_bytes &&
                    size_evaluate(buffer->most_bytes, session->symbols.values, &bytes) &&
                    bytes > 0 && bytes < INT64_MAX / 4 / session->plan->buffers.count;
    return is_valid ? (size_t)bytes : 0;
}

static bool fits(const Session *session) {
    for (int i = 0; i < session->plan->buffers.count; i++)
        if (most_bytes(session, session->plan->buffers.items[i]) > session->memories[i].capacity)
            return false;
    return true;
}

static int by_size(const void *left, const void *right) {
    const Placement *a = left, *b = right;
    return a->bytes != b->bytes ? (a->bytes < b->bytes) - (a->bytes > b->bytes)
                                : a->buffer - b->buffer;
}

/* Those that have been placed are kept in front, by offset. Returns the bytes that all take. */
static size_t pack(Placement *placements, int count) {
    qsort(placements, (size_t)count, sizeof *placements, by_size);
    size_t total = 0;
    for (int placed = 0; placed < count; placed++) {
        Placement next = placements[placed];
        for (int i = 0; i < placed && placements[i].offset < next.offset + next.bytes; i++) {
            const Placement *other = &placements[i];
            if (other->first_step <= next.last_step && next.first_step <= other->last_step &&
                other->offset + other->bytes > next.offset)
                next.offset = other->offset + other->bytes;
        }
        int rank = placed;
        while (rank && placements[rank - 1].offset > next.offset)
            rank--;
        memmove(&placements[rank + 1], &placements[rank], (size_t)(placed - rank) * sizeof next);
        placements[rank] = next;
        if (next.offset + next.bytes > total)
            total = next.offset + next.bytes;
    }
    return total;
}

void workspace_prepare(Session *session) {
    if (session->has_no_workspace || fits(session))
        return;
    const Plan *plan = session->plan;
    if (!session->placements)
        session->placements = NEW_ARRAY(&session->arena, Placement, plan->buffers.count);
    int count = 0;
    for (int i = 0; i < plan->buffers.count; i++) {
        const Buffer *buffer = plan->buffers.items[i];
        if (!buffer->most_bytes)
            continue;
        size_t bytes = most_bytes(session, buffer), before = session->memories[i].capacity;
        if (before && bytes > before)
            bytes += bytes / SLACK;
        bytes = (bytes + ALIGNMENT - 1) / ALIGNMENT * ALIGNMENT;
        session->placements[count++] = (Placement){i, buffer->first_step, buffer->last_step, bytes};
        memory_release(session, &session->memories[i]);
    }
    session->moves++;
    if (memory_reserve(session, &session->workspace, pack(session->placements, count), NULL))
        return;
    for (int i = 0; i < count; i++) {
        Placement place = session->placements[i];
        char *room = session->workspace.address + place.offset;
        session->memories[place.buffer] = (Memory){room, room, place.bytes};
    }
}
