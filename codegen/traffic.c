/* What a step does at the sizes of one run, for `dtypec bench`. */
#include <math.h>

#include "codegen/plan.h"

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

double step_traffic(const Step *step, const int64_t *symbols) {
    const Value *value = step->value;
    if (step->kind == STEP_PRODUCT) {
        const Product *product = value->product;
        double m = evaluate(product->m, symbols), n = evaluate(product->n, symbols);
        double k = evaluate(product->k, symbols);
        return evaluate(product->batch, symbols) *
               (m * k * dtype_bytes(value->operands[0]->dtype) +
                k * n * dtype_bytes(value->operands[1]->dtype) + m * n * dtype_bytes(value->dtype));
    }
    if (!step->kernel)
        return 0;
    double bytes = 0;
    const KernelArguments *arguments = &step->versions.items->arguments;
    for (int i = 0; i < arguments->count && arguments->items[i].kind <= ARGUMENT_OUTPUT; i++) {
        const Argument *argument = &arguments->items[i];
        for (int is_store = 0; is_store < 2; is_store++)
            bytes += access_traffic(step->kernel, argument->value, argument->accesses[is_store],
                                    symbols);
    }
    return bytes;
}

const char *step_label(Arena *arena, const Step *step, const int64_t *symbols) {
    const Product *product = step->value->product;
    if (product)
        return arena_format(arena, "product, %.0f of [%.0f, %.0f] by [%.0f, %.0f]",
                            evaluate(product->batch, symbols), evaluate(product->m, symbols),
                            evaluate(product->k, symbols), evaluate(product->k, symbols),
                            evaluate(product->n, symbols));
    if (!step->kernel)
        return op_name(step->value->node->op);
    return arena_format(arena, "k%d: %s", step->versions.items->function->index,
                        kernel_ops(step->kernel, ", ", OP_COUNT));
}
