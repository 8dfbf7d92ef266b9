/* Finds each buffer's live range, from the first step that uses it to the last:
 *
 *     0  a = f(x)      a is live in steps 0 to 3, since the loop's next trip reads it again
 *     1  loop
 *     2  b = g(a)      b is live in step 2 alone, unless a later step reads it
 *     3  repeat
 *
 * An output is live to the end of the run. Sizes are not known yet, so the runtime assigns the
 * offsets: see runtime/packing.c. */
#include "codegen/plan/plan.h"

typedef struct {
    const Steps *steps;
    int *loop_end; /* by the step that enters the loop */
    bool *alone;   /* by buffer: it shares its memory with no other */
} Lifetimes;

/* Extends the buffer's live range to `step`. A buffer that is live on entry to a loop that uses it
 * stays live to the end of that loop. */
static void use(const Lifetimes *lives, Buffer *buffer, int step) {
    if (step < buffer->first_step)
        buffer->first_step = step;
    const Step *steps = lives->steps->items;
    for (int loop = steps[step].loop; loop >= buffer->first_step; loop = steps[loop].loop)
        step = lives->loop_end[loop];
    if (step > buffer->last_step)
        buffer->last_step = step;
}

static void list_buffers(Arena *arena, Step *step) {
    if (step->variants.count) {
        const KernelArguments *arguments = &step->variants.items->arguments;
        for (int i = 0; i < arguments->count; i++)
            if (argument_is_tensor(&arguments->items[i]))
                PUSH(arena, &step->buffers, arguments->items[i].value->buffer);
        return;
    }
    for (int i = 0; i < step->value->operand_count; i++)
        PUSH(arena, &step->buffers, step->value->operands[i]->buffer);
    if (step->kind == STEP_CALL || step->value->kind == VALUE_COLLECTIVE)
        PUSH(arena, &step->buffers, step->value->buffer);
    if (step->kind == STEP_CALL && call_second_result(step->value->call))
        PUSH(arena, &step->buffers, call_second_result(step->value->call)->buffer);
}

static void use_buffers(const Lifetimes *lives, int number) {
    const Step *step = &lives->steps->items[number];
    for (int i = 0; i < step->buffers.count; i++)
        use(lives, step->buffers.items[i], number);
    /* The members of a multi-tensor launch run at once, so all are live at the last. */
    for (int i = 0; step->members && i < step->buffers.count; i++)
        use(lives, step->buffers.items[i], number + step->members - 1);
    /* An epilogue writes while its call still reads. */
    for (int i = 0; number && step[-1].has_epilogue && i < step[-1].buffers.count; i++)
        use(lives, step[-1].buffers.items[i], number);
    if (step->kind == STEP_SINK) {
        /* The next trip of a loop may skip the sink, and must then leave its value intact. */
        Buffer *result = step->value->operands[0]->buffer;
        result->last_step = lives->steps->count;
        lives->alone[result->index] |= step->loop >= 0;
    }
}

/* An upper bound of `bytes`. NULL if it depends on the trip count of one of the graph's own
 * loops. */
static const Size *bound_of(const Plan *plan, const Size *bytes) {
    const IrProgram *program = plan->program;
    for (int i = 0; i < program->bounds.count && size_find_kind(bytes, SYMBOL_TRIP); i++) {
        Bound bound = program->bounds.items[i];
        if (size_mentions(bytes, bound.symbol))
            bytes = size_substitute(program->sizes, bytes, bound.symbol, bound.most);
    }
    return size_find_kind(bytes, SYMBOL_TRIP) ? NULL : bytes;
}

void plan_find_lifetimes(Arena *arena, Plan *plan) {
    Lifetimes lives = {&plan->steps, NEW_ARRAY(arena, int, plan->steps.count),
                       NEW_ARRAY(arena, bool, plan->buffers.count)};
    for (int i = 0; i < plan->steps.count; i++)
        if (plan->steps.items[i].kind == STEP_REPEAT)
            lives.loop_end[plan->steps.items[i].target] = i;
    for (int i = 0; i < plan->steps.count; i++) {
        list_buffers(arena, &plan->steps.items[i]);
        use_buffers(&lives, i);
    }
    for (int i = 0; i < plan->setup.count; i++) {
        Step *step = &plan->setup.items[i];
        list_buffers(arena, step);
        for (int j = 0; j < step->buffers.count; j++)
            step->buffers.items[j]->last_setup_step = i;
    }
    for (int i = 0; i < plan->buffers.count; i++) {
        Buffer *buffer = plan->buffers.items[i];
        bool is_given = buffer->value->kind == VALUE_SOURCE || buffer->value->invariant;
        if (!is_given && !lives.alone[i] && buffer->last_step >= 0)
            buffer->max_bytes = bound_of(plan, buffer->bytes);
    }
}
