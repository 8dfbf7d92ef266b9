/* The memory traffic of a step at the sizes of one run, for `dtypec bench`. */
#include <math.h>

#include "codegen/plan/plan.h"
#include "codegen/schedule/cuda_decoding.h"

static double evaluate(const Size *size, const int64_t *symbols) {
    int64_t value;
    return size_evaluate(size, symbols, &value) ? (double)value : 0;
}

/* A kernel may touch only a part of a tensor, such as the rows of a table that it looks up. */
static double access_traffic(const Kernel *kernel, const Value *value, const uint8_t *counts,
                             const int64_t *symbols) {
    double elements = 0;
    for (unsigned variance = 0; variance < VARIANCES; variance++) {
        double count = counts[variance];
        count *= variance & VARIES_BY_ROW ? evaluate(kernel->rows, symbols) : 1;
        count *= variance & VARIES_BY_COLUMN ? evaluate(kernel->columns, symbols) : 1;
        elements +=
            count *
            (variance & VARIES_BY_STEP && kernel->steps ? evaluate(kernel->steps, symbols) : 1);
    }
    return fmin(elements * dtype_bytes(value->dtype), evaluate(value->buffer->bytes, symbols));
}

/* What a broadcast repeats counts once. */
static double strided_bytes(const Strided *x, const int64_t *symbols) {
    double bytes = x->value ? dtype_bytes(x->value->dtype) : 0;
    for (int axis = 0; axis < x->shape.rank; axis++)
        bytes *= size_is(x->strides[axis], 0) ? 1 : evaluate(x->shape.sizes[axis], symbols);
    return bytes;
}

static double call_traffic(const Call *call, const int64_t *symbols) {
    double bytes = strided_bytes(&call->result, symbols);
    bytes += call_second_result(call) ? strided_bytes(&call->second, symbols) : 0;
    for (int i = 0; i < MAX_CALL_OPERANDS; i++)
        bytes += strided_bytes(&call->operands[i], symbols);
    return bytes;
}

static double kernel_traffic(const Step *step, const int64_t *symbols) {
    double bytes = 0;
    const KernelArguments *arguments = &step->variants.items->arguments;
    for (int i = 0; i < arguments->count && argument_is_tensor(&arguments->items[i]); i++) {
        const Argument *argument = &arguments->items[i];
        for (int is_store = 0; is_store < 2; is_store++)
            bytes += access_traffic(step->kernel, argument->value, argument->accesses[is_store],
                                    symbols);
    }
    return bytes;
}

double step_traffic(const Step *step, const int64_t *symbols) {
    if (step->kind == STEP_CALL)
        return call_traffic(step->value->call, symbols);
    if (step->kind == STEP_DECODING)
        return evaluate(step->decoding->traffic, symbols);
    double bytes = step->kernel ? kernel_traffic(step, symbols) : 0;
    for (int i = 1; i < step->members; i++)
        bytes += kernel_traffic(&step[i], symbols);
    return bytes;
}

const char *step_label(Arena *arena, const Step *step, const int64_t *symbols) {
    if (step->has_epilogue)
        return arena_format(arena, "%s, with %s", call_label(arena, step->value->call, symbols),
                            kernel_ops(step[1].kernel, ", ", OP_COUNT));
    if (step->kind == STEP_CALL)
        return call_label(arena, step->value->call, symbols);
    if (step->kind == STEP_DECODING)
        return arena_format(arena, "k%d: %s", step->variants.items->function->index,
                            step->decoding->ops);
    if (!step->kernel)
        return op_name(step->value->node->op);
    return arena_format(arena, "k%d: %s", step->variants.items->function->index,
                        kernel_ops(step->kernel, ", ", OP_COUNT));
}
