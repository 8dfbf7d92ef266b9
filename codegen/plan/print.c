/* The plan for people: what `dtypec emit --target plan` shows. */
#include "base/escape.h"
#include "codegen/plan/plan.h"
#include "codegen/schedule/cuda_decoding.h"

/* Names, those in a size too, are the user's text, and may hold anything. */
static void print_name(Text *text, const char *name) {
    text_put(text, "\"");
    escape_string(text, name);
    text_put(text, "\"");
}

static const char *spell_size(Arena *arena, const Size *size) {
    Text text = {arena};
    escape_string(&text, size_string(arena, size));
    return text_string(&text);
}

static void print_value(Text *text, const char *role, const Value *value) {
    const Value *owner = value->buffer->value;
    text_format(text, "        %-6s ", role);
    escape_string(text, type_string(text->arena, value->dtype, &value->shape));
    text_put(text, " ");
    if (owner->kind != VALUE_SOURCE) {
        text_format(text, "in buffer %d\n", value->buffer->index);
        return;
    }
    text_format(text, "from %s%s ", owner->shard ? "a shard of " : "", op_name(owner->node->op));
    if (owner->node->attributes.name)
        print_name(text, owner->node->attributes.name);
    text_put(text, "\n");
}

static void print_arguments(Text *text, const Step *step) {
    const KernelArguments *arguments = &step->variants.items->arguments;
    for (int i = 0; i < arguments->count && argument_is_tensor(&arguments->items[i]); i++)
        print_value(text, arguments->items[i].kind == ARGUMENT_INPUT ? "reads" : "writes",
                    arguments->items[i].value);
}

static void print_kernel(Text *text, const Step *step) {
    const Kernel *kernel = step->kernel;
    text_put(text, "kernel ");
    for (int i = 0; i < step->variants.count; i++)
        text_format(text, "%s%s", i ? " or " : "", step->variants.items[i].function->name);
    text_format(text, ", over [%s, %s]", spell_size(text->arena, kernel->rows),
                spell_size(text->arena, kernel->columns));
    if (kernel->steps)
        text_format(text, " in %s steps", spell_size(text->arena, kernel->steps));
    text_format(text, ": %s", kernel_ops(kernel, ", ", OP_COUNT));
    text_put(text, step->members > 1 ? " (in one launch with the next step)\n" : "\n");
    print_arguments(text, step);
}

static void print_decoding(Text *text, const Step *step) {
    text_format(text, "kernel %s: %s", step->variants.items->function->name, step->decoding->ops);
    if (!size_is(step->decoding->when, 1))
        text_format(text, " (for a few rows, in place of the steps before %d)", step->target);
    text_put(text, "\n");
    print_arguments(text, step);
}

static void print_size(Text *text, const Size *size, const int64_t *symbols) {
    int64_t number;
    if (symbols && size_evaluate(size, symbols, &number))
        text_format(text, "%lld", (long long)number);
    else
        text_put(text, spell_size(text->arena, size));
}

static void print_sizes(Text *text, const Shape *shape, int first, const int64_t *symbols) {
    text_put(text, "[");
    for (int axis = first; axis < shape->rank; axis++) {
        text_put(text, axis > first ? ", " : "");
        print_size(text, shape->sizes[axis], symbols);
    }
    text_put(text, "]");
}

/* "gemm, 12 of [128, 64] by [64, 128]", or "convolution, [1, 3, 224, 224] by [64, 3, 7, 7]". */
const char *call_label(Arena *arena, const Call *call, const int64_t *symbols) {
    Text text = {arena};
    text_format(&text, "%s, ", call_name(call->kind));
    int batch_axes = call->kind == CALL_GEMM ? 2 : 0;
    for (int axis = 0; axis < batch_axes; axis++) {
        if (axis || !size_is(call->result.shape.sizes[axis], 1)) {
            print_size(&text, call->result.shape.sizes[axis], symbols);
            text_put(&text, " of ");
        }
    }
    const Strided *first = call->operands[0].value ? &call->operands[0] : &call->result;
    print_sizes(&text, &first->shape, batch_axes, symbols);
    if (call->operands[1].value) {
        text_put(&text, " by ");
        print_sizes(&text, &call->operands[1].shape, batch_axes, symbols);
    }
    return text.bytes;
}

static void print_requirements(Text *text, const Value *value) {
    text_put(text, "require ");
    if (value->size)
        text_format(text, "%s\n", spell_size(text->arena, value->size));
    for (const Requirement *requirement = value->node->requirements; requirement;
         requirement = requirement->next)
        text_format(text, "%s %s %s%s", spell_size(text->arena, requirement->left),
                    requirement->relation == REQUIRE_EQUAL ? "==" : "<=",
                    spell_size(text->arena, requirement->right), requirement->next ? ", " : "\n");
}

static void print_step(Text *text, const Step *step) {
    const Value *value = step->value;
    Arena *arena = text->arena;
    if (value->when)
        text_format(text, "%s one row: ", step->kind == STEP_CALL ? "unless there is" : "for");
    switch (step->kind) {
    case STEP_KERNEL: print_kernel(text, step); return;
    case STEP_DECODING: print_decoding(text, step); return;
    case STEP_REQUIRE: print_requirements(text, value); return;
    case STEP_CALL:
        text_put(text, call_label(arena, value->call, NULL));
        text_put(text, step->has_epilogue ? ", with the next step on each tile" : "");
        break;
    case STEP_SINK:
        text_format(text, "%s ", op_name(value->node->op));
        print_name(text, value->node->attributes.name);
        break;
    case STEP_BRANCH:
        text_format(text, "go to %d unless %s", step->target,
                    value->size ? spell_size(arena, value->size) : "true");
        break;
    case STEP_JUMP: text_format(text, "go to %d", step->target); break;
    case STEP_REPEAT: text_format(text, "repeat the loop at %d", step->target); break;
    case STEP_LET:
        text_format(text, "let %s be %s", value->symbol->name, spell_size(arena, value->size));
        break;
    case STEP_COLLECTIVE: text_put(text, op_name(value->node->op)); break;
    case STEP_ENTER_LOOP: text_put(text, "loop"); break;
    case STEP_ASSIGN: text_put(text, "copy"); break;
    }
    text_put(text, "\n");
    for (int i = 0; i < value->operand_count - (value->call && value->call->alternative); i++)
        print_value(text, step->kind == STEP_ASSIGN && !i ? "writes" : "reads", value->operands[i]);
    if (value->call || value->kind == VALUE_COLLECTIVE)
        print_value(text, "writes", value);
    if (value->call && call_second_result(value->call))
        print_value(text, "writes", call_second_result(value->call));
}

static void print_steps(Text *text, const char *heading, const Steps *steps) {
    if (steps->count)
        text_format(text, "\n%s\n", heading);
    for (int i = 0; i < steps->count; i++) {
        text_format(text, "%4d  ", i);
        print_step(text, &steps->items[i]);
    }
}

void plan_print(Text *text, const Plan *plan) {
    text_put(text, "graph ");
    print_name(text, plan->graph->name);
    if (plan->target.cuda)
        text_format(text, " for sm_%d", plan->target.arch);
    text_format(text, ": %d function%s\n", plan->functions.count,
                plan->functions.count == 1 ? "" : "s");
    print_steps(text, "once, at start-up:", &plan->setup);
    print_steps(text, "each run:", &plan->steps);
}
