/* The variants of a CUDA kernel that reduces along its rows:
 *
 * - Split: rows that are very long, and too few to fill a GPU, are divided among blocks.
 * - Persistent: a row that fits in its team's registers is loaded once.
 * - Streaming: any other row is loaded again in each pass, from the cache after the first. */
#include "base/integer.h"
#include "codegen/schedule/cuda_internal.h"

enum {
    CARRIED_REGISTERS = 64,  /* half of what a thread of the largest team may have */
    THREAD_VECTORS = 4,      /* of a row, until the team can grow no more */
    THREAD_ELEMENTS = 16,    /* or so many, if vectors are narrow */
    LIGHT_INSTRUCTIONS = 40, /* with more, the code for four slots is too long, and may spill */
    LONGEST_UNSPLIT_ROW = 1 << 16,
    MAX_SPLIT_ROWS = 512,
};

/* The most registers that one element needs between two passes. */
static int carried_registers(const Passes *all) {
    int most = 0;
    for (int gap = 1; gap < all->passes.count; gap++) {
        int registers = 0;
        for (int i = 0; i < all->carried.count; i++) {
            bool made = false, needed = false;
            for (int number = 0; number < all->passes.count; number++) {
                const Pass *pass = &all->passes.items[number];
                made |=
                    number < gap && instructions_contain(&pass->live_out, all->carried.items[i]);
                needed |=
                    number >= gap && instructions_contain(&pass->live_in, all->carried.items[i]);
            }
            if (made && needed)
                registers += dtype_bytes(all->carried.items[i]->dtype) > 4 ? 2 : 1;
        }
        most = registers > most ? registers : most;
    }
    return most;
}

static bool is_light(const Kernel *kernel) {
    for (int id = 0; id < kernel->instructions.count; id++)
        if (kernel->instructions.items[id]->dtype == DT_F64)
            return false;
    return kernel->instructions.count <= LIGHT_INSTRUCTIONS;
}

/* The longest row that the schedule's guards accept. */
static int64_t longest_row(const Schedule *schedule) {
    int64_t longest = size_range(schedule->columns).high;
    for (int i = 0; i < schedule->guards.count; i++)
        if (schedule->guards.items[i].size == schedule->columns)
            longest = smaller(longest, schedule->guards.items[i].max);
    return longest;
}

/* Each of these adds its variant if any sizes suit it, and returns whether it covers all the
 * remaining sizes. */
static bool add_split(Schedule schedule, const Passes *all, Schedules *schedules) {
    int guards = schedule.guards.count;
    if (longest_row(&schedule) <= LONGEST_UNSPLIT_ROW ||
        !schedule_guard(&schedule, schedule.columns, LONGEST_UNSPLIT_ROW + 1, INT64_MAX) ||
        !schedule_guard(&schedule, schedule.rows, 0, MAX_SPLIT_ROWS))
        return false;
    schedule.launches = all->passes.count;
    for (int i = 0; i < all->passes.count; i++)
        schedule.reductions += all->passes.items[i].reductions.count;
    schedule.is_lazy |= schedule.guards.count > guards;
    PUSH(schedule.lanes->kernel->arena, schedules, schedule);
    return schedule.guards.count == guards;
}

static bool add_persistent(Schedule schedule, int registers, Schedules *schedules) {
    int64_t longest = longest_row(&schedule);
    int max_slots = CARRIED_REGISTERS / schedule.width / registers;
    if (!max_slots)
        return false;
    schedule.is_persistent = true;
    schedule.slots = (int)smaller(schedule.slots, max_slots);
    int64_t capacity = (int64_t)LARGEST_TEAM * schedule.slots * schedule.width;
    if (size_is_constant(schedule.columns)) {
        int64_t slots = divide_up(longest / schedule.width, schedule_team(&schedule, longest));
        if (slots > max_slots)
            return false;
        schedule.slots = (int)larger(slots, 1);
        capacity = longest;
    } else if (!schedule_guard(&schedule, schedule.columns, 0, capacity)) {
        return false;
    }
    PUSH(schedule.lanes->kernel->arena, schedules, schedule);
    return longest <= capacity;
}

void add_row_schedules(Schedule vectors, Schedules *schedules) {
    const Kernel *kernel = vectors.lanes->kernel;
    Passes all = kernel_passes(kernel, true);
    vectors.slots = (int)larger(THREAD_VECTORS, THREAD_ELEMENTS / vectors.width);
    Schedule streaming = vectors;
    streaming.slots = is_light(kernel) ? THREAD_VECTORS : THREAD_VECTORS / 2;
    if (add_split(streaming, &all, schedules))
        return;

    int registers = carried_registers(&all), before = schedules->count;
    if (registers && add_persistent(vectors, registers, schedules))
        return;
    streaming.is_lazy |= schedules->count > before;
    PUSH(kernel->arena, schedules, streaming);
}
