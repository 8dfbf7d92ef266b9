/* Fills in the table of a multi-tensor launch, which codegen/emit/multi_tensor.h describes. */
#include "codegen/emit/multi_tensor.h"

#include "base/integer.h"
#include "runtime/steps.h"

/* An empty member gets no row. */
static Status add_row(Executable *executable, const Step *step, Launch *launch, Error *error) {
    const FusionGroup *group = step->kernel->group;
    size_t bytes = 0;
    for (int i = 0; i < group->stores.count; i++)
        TRY(buffer_reserve(executable, group->stores.items[i].value->buffer, &bytes, error));
    if (!bytes)
        return DTYPEC_OK;

    const KernelArguments *arguments = &step->variants.items->arguments;
    uint64_t *row = launch->arguments + launch->rows++ * table_row_words(launch->variant);
    for (int i = 0; i < arguments->count; i++)
        TRY(evaluate_argument(executable, step, &arguments->items[i], &row[i], error));
    int64_t count;
    TRY(symbols_evaluate(&executable->symbols, group->count, &count, error));
    row[arguments->count + ROW_COUNT] = (uint64_t)count;
    if (__builtin_add_overflow(launch->columns, count, &launch->columns) ||
        launch->columns > INT64_MAX / 16)
        return FAIL(error, DTYPEC_BAD_INPUT, "with these inputs a size overflows");
    launch->largest_result += bytes;
    return DTYPEC_OK;
}

Status run_multi_tensor(Executable *executable, const Step *step, int *next, Error *error) {
    Launch launch = {step->variants.items, executable->kernel_arguments};
    for (int i = 0; i < step->members; i++)
        TRY(add_row(executable, &step[i], &launch, error));
    *next += step->members - 1;
    if (!launch.rows)
        return DTYPEC_OK;
    int64_t rows_in_one =
        executable->plan->target.cuda ? TABLE_WORDS / table_row_words(launch.variant) : launch.rows;
    executable->info.launches += divide_up(launch.rows, rows_in_one);
    return executable->backend->launch_multi_tensor(executable->backend, &launch, error);
}
