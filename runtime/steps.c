#include <inttypes.h>
#include <limits.h>

#include "base/clock.h"
#include "graph/random.h"
#include "runtime/world.h"

/* ---- Kernels ------------------------------------------------------------------------------ */

/* How often the innermost of the graph's own loops round this step has been reached. */
static uint64_t visits(const Session *session, const Step *step) {
    const Step *steps = session->plan->steps.items;
    int loop = step->loop;
    while (loop >= 0 && steps[loop].value->node->op != OP_LOOP)
        loop = steps[loop].loop;
    return loop < 0 ? 0 : session->loop_visits[loop];
}

static Status evaluate_argument(const Session *session, const Step *step, const Argument *argument,
                                uint64_t *bits, Error *error) {
    switch (argument->kind) {
    case ARGUMENT_INPUT:
    case ARGUMENT_OUTPUT:
        *bits = (uintptr_t)buffer_address(session, argument->value->buffer);
        break;
    case ARGUMENT_SIZE:
        return symbols_evaluate(&session->symbols, argument->size, (int64_t *)bits, error);
    case ARGUMENT_KEY:
        *bits = random_key(session->seed, session->runs, (uint64_t)argument->value->draw,
                           visits(session, step));
        break;
    case ARGUMENT_SITE: *bits = (uint64_t)argument->value->id; break;
    case ARGUMENT_FAULT: *bits = (uintptr_t)session->fault.address; break;
    }
    return DTYPEC_OK;
}

static Status run_kernel(Session *session, const Step *step, Error *error) {
    const Kernel *kernel = step->kernel;
    Launch launch = {step->versions.items, session->arguments, .steps = 1};
    for (int i = 0; i < kernel->group->stores.count; i++) {
        size_t bytes;
        TRY(buffer_reserve(session, kernel->group->stores.items[i].value->buffer, &bytes, error));
        launch.largest_result = bytes > launch.largest_result ? bytes : launch.largest_result;
    }

    int64_t elements;
    TRY(symbols_evaluate(&session->symbols, kernel->rows, &launch.rows, error));
    TRY(symbols_evaluate(&session->symbols, kernel->columns, &launch.columns, error));
    if (kernel->steps)
        TRY(symbols_evaluate(&session->symbols, kernel->steps, &launch.steps, error));
    if (__builtin_mul_overflow(launch.rows, launch.columns, &elements) ||
        __builtin_mul_overflow(elements, launch.steps, &elements))
        return FAIL(error, DTYPEC_BAD_INPUT, "with these inputs a size overflows");
    /* An empty row still has a sum. */
    if (launch.rows <= 0 || launch.columns < (kernel->reduces ? 0 : 1))
        return DTYPEC_OK;

    const Version *last = &step->versions.items[step->versions.count - 1];
    while (launch.version < last &&
           !schedule_suits(&launch.version->schedule, session->symbols.values, launch.columns))
        launch.version++;
    const KernelArguments *arguments = &launch.version->arguments;
    for (int i = 0; i < arguments->count; i++)
        TRY(evaluate_argument(session, step, &arguments->items[i], &launch.arguments[i], error));
    session->info.launches++;
    return session->backend->launch(session->backend, &launch, error);
}

Status steps_report_fault(Session *session, Error *error) {
    if (!session->plan->can_fault)
        return DTYPEC_OK;
    Fault fault;
    TRY(session->backend->copy(session->backend, TO_HOST, (char *)&fault, session->fault.address,
                               sizeof fault, error));
    if (!fault.site)
        return DTYPEC_OK;
    const Value *check = session->plan->program->values.items[fault.site];
    const char *label = node_label(session->words, check->node);
    if (check->kind == VALUE_CHECK_DIVISOR)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s divides an integer by zero", label);
    if (check->node->op == OP_INDEX_PUT && check->node->operands[1]->dtype == DT_BOOL)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s has %" PRId64 " values, which is not how many its mask selects", label,
                    fault.extent - 1);
    return FAIL(error, DTYPEC_BAD_INPUT,
                "%s was given the index %" PRId64 ", which is out of range for %" PRId64 " places",
                label, fault.index, fault.extent);
}

/* ---- Products ----------------------------------------------------------------------------- */

static Status evaluate_for_blas(const Session *session, const Size *size, int64_t *value,
                                Error *error) {
    TRY(symbols_evaluate(&session->symbols, size, value, error));
    if (*value > INT_MAX)
        return FAIL(error, DTYPEC_UNSUPPORTED,
                    "a matrix product has a size of %" PRId64 ", and BLAS takes %d at most", *value,
                    INT_MAX);
    return DTYPEC_OK;
}

static Status find_factor(const Session *session, const Value *value, const Matrix *matrix,
                          Factor *factor, Error *error) {
    int64_t offset;
    TRY(symbols_evaluate(&session->symbols, matrix->offset, &offset, error));
    TRY(symbols_evaluate(&session->symbols, matrix->batch_stride, &factor->batch_stride, error));
    factor->address = buffer_address(session, value->buffer) + offset * dtype_bytes(value->dtype);
    factor->dtype = value->dtype;
    factor->transposed = matrix->transposed;
    return evaluate_for_blas(session, matrix->leading, &factor->leading, error);
}

static Status run_product(Session *session, const Value *value, Error *error) {
    const Product *product = value->product;
    size_t bytes;
    TRY(buffer_reserve(session, value->buffer, &bytes, error));
    Multiplication work = {.result = buffer_address(session, value->buffer)};
    TRY(evaluate_for_blas(session, product->batch, &work.batch, error));
    TRY(evaluate_for_blas(session, product->m, &work.m, error));
    TRY(evaluate_for_blas(session, product->n, &work.n, error));
    TRY(evaluate_for_blas(session, product->k, &work.k, error));
    if (!bytes || !work.k)
        return buffer_clear(session, value->buffer, error);
    TRY(find_factor(session, value->operands[0], &product->a, &work.a, error));
    TRY(find_factor(session, value->operands[1], &product->b, &work.b, error));
    session->info.launches++;
    return session->backend->multiply(session->backend, &work, error);
}

/* ---- Statements --------------------------------------------------------------------------- */

static Status note_result(Session *session, const Value *sink, Error *error) {
    const Node *node = sink->node;
    Map *results =
        node->op == OP_OUTPUT ? &session->outputs_by_name : &session->next_states_by_name;
    Result *result = map_get_string(results, node->attributes.name);
    result->buffer = sink->operands[0]->buffer;
    return symbols_describe(&session->symbols, node, &result->tensor, error);
}

static Status test_condition(Session *session, const Value *statement, bool *holds, Error *error) {
    int64_t condition = 0;
    if (statement->size) {
        TRY(symbols_evaluate(&session->symbols, statement->size, &condition, error));
    } else {
        /* After a fault the values mean nothing, and a loop on them might never end. */
        TRY(steps_report_fault(session, error));
        TRY(session->backend->copy(session->backend, TO_HOST, (char *)&condition,
                                   buffer_address(session, statement->operands[0]->buffer), 1,
                                   error));
    }
    *holds = condition != 0;
    return DTYPEC_OK;
}

static void begin_trip(Session *session, int loop, bool is_first) {
    session->loop_visits[loop]++;
    const Symbol *trip = session->plan->steps.items[loop].value->symbol;
    if (trip) {
        int64_t *count = &session->symbols.values[trip->index];
        *count = is_first ? 0 : *count + 1;
        session->symbols.known[trip->index] = true;
    }
}

/* `*next` is already the step after this one. */
static Status run_step(Session *session, const Step *step, int *next, Error *error) {
    const Value *value = step->value;
    bool holds = false;
    int64_t is_wanted = true;
    if (value->when)
        TRY(symbols_evaluate(&session->symbols, value->when, &is_wanted, error));
    if (!is_wanted)
        return DTYPEC_OK;
    switch (step->kind) {
    case STEP_LET:
        return symbols_evaluate(&session->symbols, value->size,
                                &session->symbols.values[value->symbol->index], error);
    case STEP_KERNEL: return run_kernel(session, step, error);
    case STEP_PRODUCT: return run_product(session, value, error);
    case STEP_COLLECTIVE: return world_run_collective(session, value, error);
    case STEP_ASSIGN:
        return buffer_copy(session, value->operands[0]->buffer, value->operands[1]->buffer, error);
    case STEP_REQUIRE:
        return symbols_check_requirements(&session->symbols, value->node, session->words, error);
    case STEP_SINK: return note_result(session, value, error);
    case STEP_BRANCH:
        TRY(test_condition(session, value, &holds, error));
        *next = holds ? *next : step->target;
        break;
    case STEP_JUMP: *next = step->target; break;
    case STEP_ENTER_LOOP: begin_trip(session, *next - 1, true); break;
    case STEP_REPEAT:
        begin_trip(session, step->target, false);
        *next = step->target + 1;
        break;
    }
    return DTYPEC_OK;
}

/* ---- Costs -------------------------------------------------------------------------------- */

static Status run_timed_step(Session *session, const Step *step, int *next, Error *error) {
    StepCost *cost = &session->costs[*next - 1];
    int64_t launches = session->info.launches;
    double start = clock_seconds();
    TRY(run_step(session, step, next, error));
    TRY(session->backend->finish(session->backend, error));
    if (session->info.launches > launches) {
        cost->seconds += clock_seconds() - start;
        cost->bytes += step_traffic(step, session->symbols.values);
        cost->calls++;
    }
    return DTYPEC_OK;
}

Status steps_queue(Session *session, const Steps *steps, Error *error) {
    Backend *backend = session->backend;
    if (session->plan->can_fault) {
        TRY(memory_reserve(session, &session->fault, sizeof(Fault), error));
        TRY(backend->clear(backend, session->fault.address, sizeof(Fault), error));
    }
    for (int i = 0; i < steps->count; i++)
        session->loop_visits[i] = 0;
    for (int next = 0; next < steps->count;) {
        const Step *step = &steps->items[next++];
        TRY((session->costs ? run_timed_step : run_step)(session, step, &next, error));
    }
    return DTYPEC_OK;
}
