/* Hands a call to the back end, at the sizes of this run. */
#include "runtime/gemm.h"
#include "runtime/steps.h"

static Status find_array(const Session *session, const Strided *x, Array *array, Error *error) {
    const Symbols *symbols = &session->symbols;
    *array = (Array){DT_NO_DTYPE};
    if (!x->value)
        return DTYPEC_OK;
    *array = (Array){x->value->dtype, buffer_address(session, x->value->buffer), x->shape.rank,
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

Status bind_arguments(Session *session, const Step *step, const Launch *launch, Error *error) {
    const KernelArguments *arguments = &launch->variant->arguments;
    for (int i = 0; i < arguments->count; i++)
        if (arguments->items[i].kind == ARGUMENT_OUTPUT)
            TRY(buffer_reserve(session, arguments->items[i].value->buffer, &(size_t){0}, error));
    for (int i = 0; i < arguments->count; i++)
        TRY(evaluate_argument(session, step, &arguments->items[i], &launch->arguments[i], error));
    return DTYPEC_OK;
}

static Status bind_epilogue(Session *session, const Step *step, Launch *launch, Error *error) {
    *launch = (Launch){step->variants.items, session->arguments};
    TRY(bind_arguments(session, step, launch, error));
    return symbols_evaluate(&session->symbols, step->kernel->columns, &launch->columns, error);
}

Status run_call(Session *session, const Step *step, int *next, Error *error) {
    const Value *value = step->value;
    const Call *call = value->call;
    size_t bytes;
    TRY(buffer_reserve(session, value->buffer, &bytes, error));
    if (!bytes)
        return DTYPEC_OK;

    BoundCall bound = {call, .fault = value->heeds_faults ? session->fault.address : NULL};
    if (call_second_result(call)) {
        TRY(buffer_reserve(session, call->second.value->buffer, &bytes, error));
        TRY(find_array(session, &call->second, &bound.second, error));
    }
    TRY(find_array(session, &call->result, &bound.result, error));
    for (int i = 0; i < MAX_CALL_OPERANDS; i++)
        TRY(find_array(session, &call->operands[i], &bound.operands[i], error));
    for (int i = 0; i < call->size_count; i++)
        TRY(symbols_evaluate(&session->symbols, call->sizes[i], &bound.sizes[i], error));
    if (call->kind == CALL_GEMM) {
        TRY(gemm_check(&bound, error));
        if (!gemm_at(&bound, 0).k)
            return buffer_clear(session, value->buffer, error);
    }
    Launch epilogue;
    if (step->has_epilogue) {
        TRY(bind_epilogue(session, step + 1, &epilogue, error));
        bound.epilogue = &epilogue;
        ++*next;
    }
    session->info.launches++;
    return session->backend->call(session->backend, &bound, error);
}
