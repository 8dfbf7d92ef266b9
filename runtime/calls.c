/* Runs a STEP_CALL: evaluates the call's sizes, strides and addresses, and hands it to the back
 * end. This is the plan's kind of call, to a library or a hand-written kernel, and not a
 * dtypec_call. */
#include "runtime/gemm.h"
#include "runtime/steps.h"

static Status find_array(const Executable *executable, const Strided *x, Array *array,
                         Error *error) {
    const Symbols *symbols = &executable->symbols;
    *array = (Array){DT_NO_DTYPE};
    if (!x->value)
        return DTYPEC_OK;
    *array = (Array){x->value->dtype, buffer_address(executable, x->value->buffer), x->shape.rank,
                     .is_constant = x->value->invariant && size_is_constant(x->offset)};
    for (int axis = 0; axis < x->shape.rank; axis++) {
        TRY(symbols_evaluate(symbols, x->shape.sizes[axis], &array->sizes[axis], error));
        TRY(symbols_evaluate(symbols, x->strides[axis], &array->strides[axis], error));
        array->is_constant &= size_is_constant(x->shape.sizes[axis]);
    }
    int64_t offset;
    TRY(symbols_evaluate(symbols, x->offset, &offset, error));
    if (array->address) /* an empty buffer has none */
        array->address += offset * dtype_bytes(array->dtype);
    return DTYPEC_OK;
}

Status bind_arguments(Executable *executable, const Step *step, const Launch *launch,
                      Error *error) {
    const KernelArguments *arguments = &launch->variant->arguments;
    for (int i = 0; i < arguments->count; i++)
        if (arguments->items[i].kind == ARGUMENT_OUTPUT)
            TRY(buffer_reserve(executable, arguments->items[i].value->buffer, &(size_t){0}, error));
    for (int i = 0; i < arguments->count; i++)
        TRY(evaluate_argument(executable, step, &arguments->items[i], &launch->arguments[i],
                              error));
    return DTYPEC_OK;
}

static Status bind_epilogue(Executable *executable, const Step *step, Launch *launch,
                            Error *error) {
    *launch = (Launch){step->variants.items, executable->kernel_arguments};
    TRY(bind_arguments(executable, step, launch, error));
    return symbols_evaluate(&executable->symbols, step->kernel->columns, &launch->columns, error);
}

Status run_call(Executable *executable, const Step *step, int *next, Error *error) {
    const Value *value = step->value;
    const Call *call = value->call;
    size_t bytes;
    TRY(buffer_reserve(executable, value->buffer, &bytes, error));
    if (!bytes)
        return DTYPEC_OK;

    BoundCall bound = {call, .fault = value->skips_after_fault ? executable->fault.address : NULL};
    if (call_second_result(call)) {
        TRY(buffer_reserve(executable, call->second.value->buffer, &bytes, error));
        TRY(find_array(executable, &call->second, &bound.second, error));
    }
    TRY(find_array(executable, &call->result, &bound.result, error));
    for (int i = 0; i < MAX_CALL_OPERANDS; i++)
        TRY(find_array(executable, &call->operands[i], &bound.operands[i], error));
    for (int i = 0; i < call->size_count; i++)
        TRY(symbols_evaluate(&executable->symbols, call->sizes[i], &bound.sizes[i], error));
    if (call->kind == CALL_GEMM) {
        TRY(gemm_check(&bound, error));
        if (!gemm_at(&bound, 0).k)
            return buffer_clear(executable, value->buffer, error);
    }
    Launch epilogue;
    if (step->has_epilogue) {
        TRY(bind_epilogue(executable, step + 1, &epilogue, error));
        bound.epilogue = &epilogue;
        ++*next;
    }
    executable->info.launches++;
    return executable->backend->call(executable->backend, &bound, error);
}
