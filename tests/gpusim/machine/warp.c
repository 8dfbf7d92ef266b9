#include "machine/warp.h"

#include <stdarg.h>
#include <stdio.h>

unsigned thread_coordinate(const struct launch *launch, unsigned thread, unsigned axis) {
    for (unsigned i = 0; i < axis; i++)
        thread /= launch->shape.block[i];
    return thread < launch->shape.block[axis] ? thread : thread % launch->shape.block[axis];
}

void warp_fault(struct warp *warp, unsigned lane, const struct instruction *instruction,
                CUresult status, const char *format, ...) {
    struct launch *launch = warp->launch;
    warp->active = warp->parked = warp->waiting = 0;
    if (launch->status != CUDA_SUCCESS)
        return;
    char problem[FAULT_TEXT_SIZE];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    unsigned thread = warp->index * WARP_SIZE + lane;
    launch->status =
        fault(status, "kernel %s, block (%u,%u,%u), thread (%u,%u,%u), PTX line %u: %s",
              launch->kernel->name, launch->block_index[0], launch->block_index[1],
              launch->block_index[2], thread_coordinate(launch, thread, 0),
              thread_coordinate(launch, thread, 1), thread_coordinate(launch, thread, 2),
              instruction->line, problem);
}

void warp_suspend(struct warp *warp, lane_mask lanes, lane_mask *set, uint32_t resume_at) {
    FOR_EACH_LANE(lane, lanes) {
        warp->resume_at[lane] = resume_at;
    }
    warp->active &= ~lanes;
    *set |= lanes;
}

/* Activates the parked lanes at the lowest rank. ptx/flow.c says why those. */
static void resume(struct warp *warp, const struct instruction *code) {
    uint32_t lowest = UINT32_MAX;
    FOR_EACH_LANE(lane, warp->parked) {
        uint32_t rank = code[warp->resume_at[lane]].rank;
        if (rank < lowest) {
            lowest = rank;
            warp->next = warp->resume_at[lane];
            warp->active = 0;
        }
        if (rank == lowest)
            warp->active |= lane_bit(lane);
    }
    warp->parked &= ~warp->active;
}

void warp_run(struct warp *warp) {
    const struct instruction *code = warp->launch->kernel->code.items;
    uint64_t executed = 0;
    while (warp->active || warp->parked) {
        if (!warp->active)
            resume(warp, code);
        const struct instruction *instruction = &code[warp->next++];
        lane_mask lanes = warp->active;
        if (instruction->guard != ROW_SINK)
            lanes &= warp_ballot(warp, instruction->guard, instruction->guard_is_negated);
        if (lanes)
            instruction->execute(warp, instruction, lanes);
        executed++;
        if (warp->parked && warp->active && code[warp->next].is_label)
            warp_suspend(warp, warp->active, &warp->parked, warp->next);
    }
    warp->launch->tally.counters.warp_instructions += executed;
    if (warp->waiting) {
        unsigned lane = first_lane(warp->waiting);
        warp_fault(warp, lane, &code[warp->resume_at[lane] - 1], CUDA_ERROR_LAUNCH_FAILED,
                   "divergent shuffle, vote or warp barrier: lanes 0x%08x wait for lanes in their "
                   "mask that never come",
                   warp->waiting);
    }
}
