/* Launches a generated kernel at the sizes of this run. */
#include "graph/random.h"
#include "runtime/steps.h"

/* The trips so far in this run of the innermost enclosing loop, so that each trip draws new random
 * numbers. Loops that lowering added do not count. */
static uint64_t visits(const Executable *executable, const Step *step) {
    const Step *steps = executable->plan->steps.items;
    int loop = step->loop;
    while (loop >= 0 && steps[loop].value->node->op != OP_LOOP)
        loop = steps[loop].loop;
    return loop < 0 ? 0 : executable->loop_visits[loop];
}

Status evaluate_argument(const Executable *executable, const Step *step, const Argument *argument,
                         uint64_t *bits, Error *error) {
    switch (argument->kind) {
    case ARGUMENT_INPUT:
    case ARGUMENT_OUTPUT:
        *bits = (uintptr_t)buffer_address(executable, argument->value->buffer);
        break;
    case ARGUMENT_SIZE:
        return symbols_evaluate(&executable->symbols, argument->size, (int64_t *)bits, error);
    case ARGUMENT_KEY:
        *bits = random_key(executable->seed, executable->runs, (uint64_t)argument->value->draw,
                           visits(executable, step));
        break;
    case ARGUMENT_SITE: *bits = (uint64_t)argument->value->id; break;
    case ARGUMENT_FAULT: *bits = (uintptr_t)executable->fault.address; break;
    case ARGUMENT_INVERSE:
        TRY(symbols_evaluate(&executable->symbols, argument->size, (int64_t *)bits, error));
        *bits = (UINT64_C(1) << 63) / *bits + 1;
        break;
    case ARGUMENT_PARTIALS:
    case ARGUMENT_PASS: break; /* the back end has these */
    }
    return DTYPEC_OK;
}

Status run_kernel(Executable *executable, const Step *step, Error *error) {
    const Kernel *kernel = step->kernel;
    Launch launch = {step->variants.items, executable->kernel_arguments, .steps = 1};
    for (int i = 0; i < kernel->group->stores.count; i++) {
        size_t bytes;
        TRY(buffer_reserve(executable, kernel->group->stores.items[i].value->buffer, &bytes,
                           error));
        launch.largest_result = bytes > launch.largest_result ? bytes : launch.largest_result;
    }

    int64_t elements;
    TRY(symbols_evaluate(&executable->symbols, kernel->rows, &launch.rows, error));
    TRY(symbols_evaluate(&executable->symbols, kernel->columns, &launch.columns, error));
    if (kernel->steps)
        TRY(symbols_evaluate(&executable->symbols, kernel->steps, &launch.steps, error));
    if (__builtin_mul_overflow(launch.rows, launch.columns, &elements) ||
        __builtin_mul_overflow(elements, launch.steps, &elements))
        return FAIL(error, DTYPEC_BAD_INPUT, "with these inputs a size overflows");
    /* An empty row still has a sum. */
    if (launch.rows <= 0 || launch.columns < (kernel->reduces ? 0 : 1))
        return DTYPEC_OK;

    const KernelVariant *last = &step->variants.items[step->variants.count - 1];
    while (launch.variant < last &&
           !schedule_suits(&launch.variant->schedule, executable->symbols.values))
        launch.variant++;
    const KernelArguments *arguments = &launch.variant->arguments;
    for (int i = 0; i < arguments->count; i++)
        TRY(evaluate_argument(executable, step, &arguments->items[i], &launch.arguments[i], error));
    if (executable->plan->target.cuda)
        launch.grid = schedule_geometry(&launch.variant->schedule, executable->symbols.values);
    executable->info.launches += launch.grid.split_rows ? launch.variant->schedule.launches : 1;
    return executable->backend->launch(executable->backend, &launch, error);
}
