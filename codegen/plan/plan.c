/* Runs all the stages, and collects their results in a plan. After lowering and fusion it goes
 * through the stored values in order, and gives each a buffer and, if it needs one, a step.
 *
 * A fusion group is built, scheduled and emitted only if no earlier group had the same kernel key.
 * Otherwise the earlier step is copied, with this group's values as its arguments. So a model of 32
 * layers generates the kernels of one. Branches and loops become jumps, whose targets are patched
 * when their ends are reached. */
#include "codegen/plan/plan.h"

#include <string.h>

#include "codegen/emit/cuda_decoding.h"
#include "codegen/emit/multi_tensor.h"
#include "codegen/fuse/kernel_key.h"
#include "codegen/lower/lower.h"
#include "codegen/plan/multi_tensor.h"
#include "codegen/schedule/cpu_arrange.h"
#include "graph/composite.h"

extern const char kernels_types[], kernels_scalar[], kernels_cpu[], kernels_cpu_maths[],
    kernels_cuda[], kernels_decoding[];

enum { OPS_IN_A_NAME = 3 };

typedef struct {
    Arena *arena;
    Plan *plan;
    Map functions;         /* by their text */
    ARRAY(int) open_jumps; /* the steps whose targets are still to be patched */
    int loop;
    Map cached_steps; /* by kernel key */
    Arena *scratch;   /* for one kernel at a time */
} Planner;

/* ---- Kernels ------------------------------------------------------------------------------ */

void function_print(Text *source, const GeneratedFunction *function, const char *name) {
    const char *text = function->pattern;
    text_format(source, "\n/* %s */\n", function->comment);
    for (const char *mark; (mark = strstr(text, NAME_MARK)); text = mark + strlen(NAME_MARK)) {
        text_append(source, text, (size_t)(mark - text));
        text_put(source, name);
    }
    text_put(source, text);
}

static GeneratedFunction *find_function(Planner *planner, Text *source, const char *stem,
                                        const char *comment, const char *text) {
    GeneratedFunction *function = map_get_string(&planner->functions, text);
    if (function)
        return function;
    Plan *plan = planner->plan;
    function = NEW(planner->arena, GeneratedFunction);
    function->index = plan->functions.count;
    function->name = arena_format(planner->arena, "k%d_%s", function->index, stem);
    function->stem = arena_format(plan->source.arena, "%s", stem);
    function->comment = arena_format(plan->source.arena, "%s", comment);
    function->pattern = arena_format(plan->source.arena, "%s", text);
    function->deferred = source == &plan->source ? NULL : source;
    map_put_string(&planner->functions, text, function);
    PUSH(planner->arena, &plan->functions, function);

    size_t start = source->length;
    function_print(source, function, function->name);
    if (plan->target.cuda)
        function->text = arena_format(planner->arena, "%s", source->bytes + start);
    return function;
}

static void count_accesses(const Kernel *kernel, Argument *argument) {
    for (int i = 0; i < kernel->instructions.count; i++) {
        const Instruction *access = kernel->instructions.items[i];
        bool is_store = access->kind == INSTRUCTION_STORE;
        if ((is_store || access->kind == INSTRUCTION_LOAD) &&
            access->value->buffer == argument->value->buffer)
            argument->accesses[is_store][access->variance]++;
    }
}

#define KEEP_ITEMS(arena, array) \
    ((array)->items =            \
         arena_copy(arena, (array)->items, (size_t)(array)->count * sizeof *(array)->items))

/* Adds the variant to the step, and copies what a run needs out of the kernel's arena. */
static void add_variant(Planner *planner, Step *step, const Kernel *kernel, KernelVariant variant) {
    Plan *plan = planner->plan;
    if (!step->decoding)
        variant.function =
            find_function(planner, variant.schedule.is_lazy ? &plan->lazy_source : &plan->source,
                          kernel_ops(kernel, "_", OPS_IN_A_NAME),
                          kernel_ops(kernel, ", ", OP_COUNT), variant.text);
    else
        variant.function = find_function(planner, &plan->decoding_source, "decode",
                                         step->decoding->ops, variant.text);
    variant.text = NULL;
    KEEP_ITEMS(planner->arena, &variant.arguments);
    schedule_keep(planner->arena, &variant.schedule);
    for (int i = 0; i < variant.arguments.count; i++) {
        Argument *argument = &variant.arguments.items[i];
        plan->can_fault |= argument->kind == ARGUMENT_FAULT;
        plan->is_repeatable &= argument->kind != ARGUMENT_KEY;
        argument->name = NULL;
        if (kernel && argument_is_tensor(argument))
            count_accesses(kernel, argument);
    }
    if (variant.arguments.count > plan->max_arguments)
        plan->max_arguments = variant.arguments.count;
    PUSH(planner->arena, &step->variants, variant);
}

static Step build_step(Planner *planner, const Value *root) {
    Target target = planner->plan->target;
    Step step = {STEP_KERNEL, root};
    Kernel *kernel = kernel_build(planner->scratch, planner->plan->graph->sizes, root->group);
    if (root->group->launch) {
        add_variant(planner, &step, kernel, emit_multi_tensor(kernel, target));
    } else if (target.cuda) {
        Schedules schedules = schedules_for(kernel);
        for (int i = 0; i < schedules.count; i++)
            add_variant(planner, &step, kernel, emit_cuda(kernel, &schedules.items[i]));
    } else {
        kernel = kernel_arrange_for_cpu(kernel);
        add_variant(planner, &step, kernel, emit_c(kernel));
    }

    Kernel outline = {planner->arena,  kernel->group, kernel->rows,
                      kernel->columns, kernel->steps, .reduces = kernel->reduces};
    step.kernel = arena_copy(planner->arena, &outline, sizeof outline);
    return step;
}

/* The first step that was built for a kernel key, and the values that it was built with. */
typedef struct {
    Step step;
    KernelKey key;
} CachedStep;

static Step reuse_step(Planner *planner, const CachedStep *cached, const Value *root,
                       const KernelKey *own) {
    Step step = cached->step;
    Kernel *kernel = arena_copy(planner->arena, step.kernel, sizeof *kernel);
    kernel->group = root->group;
    step.kernel = kernel;
    step.value = root;
    KEEP_ITEMS(planner->arena, &step.variants);
    for (int i = 0; i < step.variants.count; i++) {
        KernelArguments *arguments = &step.variants.items[i].arguments;
        KEEP_ITEMS(planner->arena, arguments);
        for (int j = 0; j < arguments->count; j++) {
            const Value **value = &arguments->items[j].value;
            if (*value)
                *value = own->values.items[kernel_key_position(&cached->key, *value)];
        }
    }
    return step;
}

static Step kernel_step(Planner *planner, const Value *root) {
    KernelKey own = kernel_key_of(planner->scratch, root->group);
    CachedStep *cached = map_get(&planner->cached_steps, own.text.bytes, own.text.length);
    if (!cached) {
        cached = NEW(planner->cached_steps.arena, CachedStep);
        cached->step = build_step(planner, root);
        cached->key = kernel_key_of(planner->cached_steps.arena, root->group);
        map_put(&planner->cached_steps, own.text.bytes, own.text.length, cached);
    }
    Step step = reuse_step(planner, cached, root, &own);
    arena_free(planner->scratch);
    return step;
}

/* ---- Steps -------------------------------------------------------------------------------- */

/* The kernel must accept any rectangle of elements, and have either the call's own rows or a single
 * row. */
static bool can_be_epilogue(SizePool *sizes, const Step *call, const Step *step) {
    if (call->kind != STEP_CALL || step->kind != STEP_KERNEL ||
        call->value->call->epilogue != step->kernel->group)
        return false;
    const Shape *shape = &call->value->shape;
    const KernelVariant *variant = step->variants.items;
    const Size *count = size_multiply(sizes, step->kernel->rows, step->kernel->columns);
    return count == step->kernel->group->count && step->variants.count == 1 &&
           variant->splits_rows && !variant->scratch_per_column &&
           (size_is(step->kernel->rows, 1) ||
            step->kernel->columns == shape->sizes[shape->rank - 1]);
}

static void add_step(Planner *planner, Step step) {
    Plan *plan = planner->plan;
    if (step.kind == STEP_CALL) {
        Call *call = step.value->call;
        if (call->text)
            call->function = find_function(planner, &plan->source, call_name(call->kind),
                                           "for a call", call->text);
        call->index = plan->calls.count;
        PUSH(planner->arena, &plan->calls, call);
    }
    plan->is_repeatable &= step.kind != STEP_BRANCH || step.value->size;
    plan->is_repeatable &= step.kind != STEP_COLLECTIVE; /* the hosts meet before each */
    step.loop = step.value->invariant ? -1 : planner->loop;
    Steps *steps = step.value->invariant ? &plan->setup : &plan->steps;
    if (steps->count)
        steps->items[steps->count - 1].has_epilogue =
            can_be_epilogue(plan->graph->sizes, &steps->items[steps->count - 1], &step);
    PUSH(planner->arena, steps, step);
}

static void open_jump(Planner *planner, Step step) {
    PUSH(planner->arena, &planner->open_jumps, planner->plan->steps.count);
    add_step(planner, step);
}

/* Patches the innermost open jump to go to the next step, plus `ahead`. */
static void close_jump(Planner *planner, int ahead) {
    Steps *steps = &planner->plan->steps;
    if (!planner->open_jumps.count)
        bail(DTYPEC_BAD_MODEL, "a branch or loop ends that has not begun");
    steps->items[planner->open_jumps.items[--planner->open_jumps.count]].target =
        steps->count + ahead;
}

static void add_statement(Planner *planner, const Value *statement) {
    Steps *steps = &planner->plan->steps;
    switch (statement->op) {
    case OP_IF:
    case OP_WHILE: open_jump(planner, (Step){STEP_BRANCH, statement}); break;
    case OP_ELSE:
        close_jump(planner, 1);
        open_jump(planner, (Step){STEP_JUMP, statement});
        break;
    case OP_END_IF: close_jump(planner, 0); break;
    case OP_LOOP:
        add_step(planner, (Step){STEP_ENTER_LOOP, statement});
        planner->loop = steps->count - 1;
        break;
    case OP_END_LOOP:
        add_step(planner, (Step){STEP_REPEAT, statement, planner->loop});
        close_jump(planner, 0);
        planner->loop = steps->items[planner->loop].loop;
        break;
    default: add_step(planner, (Step){STEP_SINK, statement});
    }
}

static void give_buffer(Planner *planner, Value *value) {
    Plan *plan = planner->plan;
    SizePool *sizes = plan->graph->sizes;
    int width = dtype_bytes(value->dtype);
    Value *aliased = value_aliased(value);
    if (aliased) {
        /* A state may be declared after its next value is made. */
        if (!aliased->buffer)
            give_buffer(planner, aliased);
        value->buffer = aliased->buffer;
    } else {
        value->buffer = NEW(planner->arena, Buffer);
        *value->buffer = (Buffer){value, plan->buffers.count, .last_step = -1};
        /* A variable may be filled over many trips of a loop that follows. */
        value->buffer->first_step = value->kind == VALUE_VARIABLE ? plan->steps.count : INT_MAX;
        PUSH(planner->arena, &plan->buffers, value->buffer);
    }
    if (!aliased || (value->call && value->call->alternative))
        value->buffer->bytes =
            size_multiply(sizes, shape_count(sizes, &value->shape), size_constant(sizes, width));
    if (width > value->buffer->alignment)
        value->buffer->alignment = width;
}

/* Members have moved up, past the places where their tensors would have got buffers. */
static void plan_multi_tensor(Planner *planner, const MultiTensorLaunch *launch) {
    for (int i = 0; i < launch->members.count; i++) {
        const LaunchMember *member = &launch->members.items[i];
        for (int j = 0; j < member->tensors.count; j++)
            if (!member->tensors.items[j]->buffer)
                give_buffer(planner, member->tensors.items[j]);
        Step step = kernel_step(planner, member->group->root);
        step.members = launch->members.count - i;
        int words = step.members * table_row_words(step.variants.items);
        if (words > planner->plan->max_arguments)
            planner->plan->max_arguments = words;
        add_step(planner, step);
    }
}

static void plan_kernel(Planner *planner, const FusionGroup *group) {
    if (!group->launch)
        add_step(planner, kernel_step(planner, group->root));
    else if (group->launch->members.items->group == group)
        plan_multi_tensor(planner, group->launch);
}

static void plan_value(Planner *planner, Value *value) {
    if (value_class(value) != CLASS_EFFECT && !value->buffer)
        give_buffer(planner, value);
    if (value->group && value->group->root == value)
        plan_kernel(planner, value->group);
    else if (value->kind == VALUE_CALL)
        add_step(planner, (Step){STEP_CALL, value});
    else if (value->kind == VALUE_COLLECTIVE || value->kind == VALUE_BARRIER)
        add_step(planner, (Step){STEP_COLLECTIVE, value});
    else if (value->kind == VALUE_ASSIGN)
        add_step(planner, (Step){STEP_ASSIGN, value});
    else if (value->kind == VALUE_REQUIRE)
        add_step(planner, (Step){STEP_REQUIRE, value});
    else if (value->kind == VALUE_LET)
        add_step(planner, (Step){STEP_LET, value});
    else if (value->kind == VALUE_STATEMENT)
        add_statement(planner, value);
}

/* Size checks go first, then the decoding launch, and then the steps that it replaces, as a
 * fallback. If it accepts every size, the fallback is left out. */
static void plan_decoding(Planner *planner, const DecodingLaunch *decoding) {
    Plan *plan = planner->plan;
    Value *const *first = &plan->program->values.items[decoding->first->id];
    Value *const *last = &plan->program->values.items[decoding->last->id];
    for (Value *const *value = first; value <= last; value++)
        if ((*value)->stored && (!value_is_step(*value) || (*value)->kind == VALUE_REQUIRE))
            plan_value(planner, *value);
        else if ((*value)->stored && !(*value)->buffer)
            give_buffer(planner, *value);

    if (!plan->decoding_source.length)
        text_put(&plan->decoding_source, kernels_decoding);
    Step step = {STEP_DECODING, decoding->first, .decoding = decoding};
    add_variant(planner, &step, NULL, emit_decoding(planner->scratch, decoding));
    arena_free(planner->scratch);
    open_jump(planner, step);
    for (Value *const *value = first; !size_is(decoding->when, 1) && value <= last; value++)
        if (value_is_step(*value) && (*value)->kind != VALUE_REQUIRE)
            plan_value(planner, *value);
    close_jump(planner, 0);
}

static void plan_values(Planner *planner) {
    const IrProgram *program = planner->plan->program;
    DecodingLaunches decoding = find_decoding_launches(program, planner->cached_steps.arena);
    find_multi_tensor_launches(program, &decoding);
    for (int id = 0, next = 0; id < program->values.count; id++) {
        if (next < decoding.count && decoding.items[next]->first->id == id) {
            plan_decoding(planner, decoding.items[next]);
            id = decoding.items[next++]->last->id;
        } else if (program->values.items[id]->stored) {
            plan_value(planner, program->values.items[id]);
        }
    }
}

Status plan_build(Arena *arena, const Graph *graph, Target target, Plan **plan, Error *error) {
    return plan_build_for_layouts(arena, graph, target, &(Layouts){0}, plan, error);
}

Status plan_build_for_layouts(Arena *arena, const Graph *graph, Target target,
                              const Layouts *layouts, Plan **plan, Error *error) {
    IrProgram *program;
    size_pool_take_fault(graph->sizes);
    TRY(graph_expand_except(arena, graph, has_own_lowering, &target, &graph, error));
    TRY(lower_graph(arena, graph, target, layouts, &program, error));
    fuse(program);

    *plan = NEW(arena, Plan);
    **plan = (Plan){graph,
                    program,
                    target,
                    .is_repeatable = true,
                    .source = {arena_child(arena)},
                    .decoding_source = {arena},
                    .lazy_source = {arena}};
    text_format(&(*plan)->source, "%s\n%s%s\n%s", kernels_types,
                target.cuda ? kernels_cuda : kernels_cpu, target.cuda ? "" : kernels_cpu_maths,
                kernels_scalar);
    (*plan)->prelude_length = (*plan)->source.length;
    Planner planner = {arena,
                       *plan,
                       {(*plan)->source.arena},
                       .loop = -1,
                       .cached_steps = {arena_child(arena)},
                       .scratch = arena_child(arena)};
    plan_values(&planner);
    arena_free(planner.cached_steps.arena);
    plan_find_lifetimes(arena, *plan);

    if (size_pool_take_fault(graph->sizes))
        return FAIL(error, DTYPEC_UNSUPPORTED,
                    "%s cannot run: its sizes are too large, or too involved, to index",
                    graph->name);
    return DTYPEC_OK;
}
