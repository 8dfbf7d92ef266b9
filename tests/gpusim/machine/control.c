#include "machine/control.h"

#include "machine/warp.h"
#include "ptx/opcode.h"

void execute_branch(struct warp *warp, const struct instruction *instruction, lane_mask lanes) {
    if (lanes == warp->active && !warp->parked) {
        warp->next = instruction->target;
        return;
    }
    warp_suspend(warp, lanes, &warp->parked, instruction->target);
    warp_suspend(warp, warp->active, &warp->parked, warp->next);
}

void execute_exit(struct warp *warp, const struct instruction *instruction, lane_mask lanes) {
    (void)instruction;
    warp->active &= ~lanes;
    /* A warp collective does not wait for lanes that have exited, so those at one try it again. */
    FOR_EACH_LANE(lane, warp->waiting) {
        warp->resume_at[lane]--;
    }
    warp->parked |= warp->waiting;
    warp->waiting = 0;
}

static void branch_by_index(struct warp *warp, const struct instruction *instruction,
                            lane_mask lanes) {
    const uint32_t *table = warp->launch->kernel->tables.items + instruction->target;
    FOR_EACH_LANE(lane, lanes) {
        uint32_t index = (uint32_t)warp->rows[instruction->sources[0]][lane];
        if (index >= instruction->target_count) {
            warp_fault(warp, lane, instruction, CUDA_ERROR_INVALID_PC,
                       "out of bounds: entry %u of %u branch targets", index,
                       instruction->target_count);
            return;
        }
        warp_suspend(warp, lane_bit(lane), &warp->parked, table[index]);
    }
    warp_suspend(warp, warp->active, &warp->parked, warp->next);
}

static void trap(struct warp *warp, const struct instruction *instruction, lane_mask lanes) {
    warp_fault(warp, first_lane(lanes), instruction, CUDA_ERROR_LAUNCH_FAILED, "trap");
}

void execute_assertion(struct warp *warp, const struct instruction *instruction, lane_mask lanes) {
    warp_fault(warp, first_lane(lanes), instruction, CUDA_ERROR_ASSERT, "device-side assert");
}

/* Earlier launches have finished here already: these two only say what a GPU would know. */
void execute_launch_dependents(struct warp *warp, const struct instruction *instruction,
                               lane_mask lanes) {
    (void)instruction;
    warp->launch->starts_dependents_early |= (lanes & warp->early) != 0;
}

static void wait_for_earlier_launches(struct warp *warp, const struct instruction *instruction,
                                      lane_mask lanes) {
    (void)instruction;
    warp->early &= ~lanes;
    warp->launch->has_waited = warp->launch->has_block_waited = true;
}

/* Every access takes effect at once and in order, so fences and prefetches have nothing to do. */
static void do_nothing(struct warp *warp, const struct instruction *instruction, lane_mask lanes) {
    (void)warp;
    (void)instruction;
    (void)lanes;
}

const struct opcode control_opcodes[] = {
    {"bra", "l", execute_branch},
    {"bra.uni", "l", execute_branch},
    {"brx.idx", "st", branch_by_index},
    {"brx.idx.uni", "st", branch_by_index},
    {"exit", "", execute_exit},
    {"trap", "", trap},
    {"griddepcontrol.launch_dependents", "", execute_launch_dependents, .target = 90},
    {"griddepcontrol.wait", "", wait_for_earlier_launches, .target = 90},
    {"membar", "", do_nothing, 0, HAS_HINT},
    {"fence", "", do_nothing, 0, HAS_HINT},
    {"prefetch", "a", do_nothing, 0, HAS_HINT | HAS_SPACE},
    {"nanosleep", "s", do_nothing, CLASS_INTEGER},
    {0},
};
