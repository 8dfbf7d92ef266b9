/* Lets buffers that are never alive together share memory. Sizes are not known yet, so a slot is
 * not an offset but an allocation, which the runtime grows to the largest buffer put in it. */
#include <math.h>

#include "codegen/plan.h"

/* What a run-time size is taken to be, for telling large buffers from small ones. */
enum { TYPICAL_SIZE = 64 };

typedef struct {
    double bytes;
    int free_from; /* step */
} Slot;

/* ---- Lifetimes ---------------------------------------------------------------------------- */

typedef struct {
    const Steps *steps;
    int *loop_end; /* by the step that enters the loop */
    ARRAY(Buffer *) by_birth;
    Arena *arena;
} Lifetimes;

/* What a loop uses from before it must last through all its trips. */
static void use(Lifetimes *lives, Buffer *buffer, int step) {
    if (buffer->last_step < 0) {
        buffer->first_step = step;
        PUSH(lives->arena, &lives->by_birth, buffer);
    }
    const Step *steps = lives->steps->items;
    for (int loop = steps[step].loop; loop >= buffer->first_step; loop = steps[loop].loop)
        step = lives->loop_end[loop];
    if (step > buffer->last_step)
        buffer->last_step = step;
}

static void use_buffers(Lifetimes *lives, int number) {
    const Step *step = &lives->steps->items[number];
    if (step->kind == STEP_KERNEL) {
        const KernelArguments *arguments = &step->versions.items->arguments;
        for (int i = 0; i < arguments->count; i++)
            if (arguments->items[i].kind <= ARGUMENT_OUTPUT)
                use(lives, arguments->items[i].value->buffer, number);
        return;
    }
    for (int i = 0; i < step->value->operand_count; i++)
        use(lives, step->value->operands[i]->buffer, number);
    if (step->kind == STEP_PRODUCT)
        use(lives, step->value->buffer, number);
    if (step->kind == STEP_SINK) {
        /* The next trip of a loop may pass the sink by, and must then leave its value alone. */
        Buffer *result = step->value->operands[0]->buffer;
        result->last_step = lives->steps->count;
        result->lasting |= step->loop >= 0;
    }
}

/* ---- Slots -------------------------------------------------------------------------------- */

static double typical_bytes(const Buffer *buffer, const int64_t *typical) {
    int64_t bytes;
    return size_evaluate(buffer->bytes, typical, &bytes) ? (double)bytes : (double)INT64_MAX;
}

/* The free slot that is nearest in size, or -1. Growing one is better than adding one. */
static int nearest_slot(const Slot *slots, int count, double bytes, int step) {
    int best = -1;
    for (int i = 0; i < count; i++)
        if (slots[i].free_from <= step &&
            (best < 0 || fabs(slots[i].bytes - bytes) < fabs(slots[best].bytes - bytes)))
            best = i;
    return best;
}

static int64_t *typical_sizes(Arena *arena, const SizePool *sizes) {
    int64_t *typical = NEW_ARRAY(arena, int64_t, size_symbol_count(sizes));
    for (int i = 0; i < size_symbol_count(sizes); i++) {
        SizeRange range = size_symbol_at(sizes, i)->range;
        typical[i] = range.low > TYPICAL_SIZE ? range.low : TYPICAL_SIZE;
        typical[i] = range.high < typical[i] ? range.high : typical[i];
    }
    return typical;
}

void plan_assign_slots(Arena *arena, Plan *plan) {
    Lifetimes lives = {&plan->steps, NEW_ARRAY(arena, int, plan->steps.count), .arena = arena};
    for (int i = 0; i < plan->buffers.count; i++) {
        Buffer *buffer = plan->buffers.items[i];
        buffer->last_step = -1;
        buffer->lasting = buffer->value->kind == VALUE_SOURCE || buffer->value->invariant;
    }
    for (int i = 0; i < plan->steps.count; i++)
        if (plan->steps.items[i].kind == STEP_REPEAT)
            lives.loop_end[plan->steps.items[i].target] = i;
    for (int i = 0; i < plan->steps.count; i++)
        use_buffers(&lives, i);

    const int64_t *typical = typical_sizes(arena, plan->graph->sizes);
    Slot *slots = NEW_ARRAY(arena, Slot, lives.by_birth.count);
    for (int i = 0; i < lives.by_birth.count; i++) {
        Buffer *buffer = lives.by_birth.items[i];
        if (buffer->lasting)
            continue;
        double bytes = typical_bytes(buffer, typical);
        int slot = nearest_slot(slots, plan->slot_count, bytes, buffer->first_step);
        buffer->slot = slot < 0 ? plan->slot_count++ : slot;
        slots[buffer->slot] = (Slot){fmax(slots[buffer->slot].bytes, bytes), buffer->last_step + 1};
    }
    for (int i = 0; i < plan->buffers.count; i++)
        if (plan->buffers.items[i]->lasting || plan->buffers.items[i]->last_step < 0)
            plan->buffers.items[i]->slot = plan->slot_count++;
}
