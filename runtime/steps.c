#include <inttypes.h>

#include "base/clock.h"
#include "runtime/distributed/world.h"
#include "runtime/steps.h"

static Status fail_assertion(Session *session, const Node *assertion, Error *error) {
    return FAIL(error, DTYPEC_BAD_INPUT, "%s failed: %s", node_label(session->words, assertion),
                assertion->attributes.name);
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
    if (check->node->op == OP_ASSERT)
        return fail_assertion(session, check->node, error);
    const char *label = node_label(session->words, check->node);
    if (check->kind == VALUE_CHECK_NONZERO)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s divides an integer by zero", label);
    if (check->node->op == OP_INDEX_PUT && check->node->operands[1]->dtype == DT_BOOL)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s has %" PRId64 " values, which is not how many its mask selects", label,
                    fault.extent - 1);
    return FAIL(error, DTYPEC_BAD_INPUT,
                "%s was given the index %" PRId64 ", which is out of range for %" PRId64 " places",
                label, fault.index, fault.extent);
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

static Status check_sizes(Session *session, const Value *value, Error *error) {
    if (!value->size)
        return symbols_check_requirements(&session->symbols, value->node, session->words, error);
    int64_t holds;
    TRY(symbols_evaluate(&session->symbols, value->size, &holds, error));
    return holds ? DTYPEC_OK : fail_assertion(session, value->node, error);
}

/* A kernel's fault came earlier, and may be the assertion that guards these sizes. */
static Status require(Session *session, const Value *value, Error *error) {
    Status status = check_sizes(session, value, error);
    if (status)
        TRY(steps_report_fault(session, error));
    return status;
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
    case STEP_CALL: return run_call(session, step, next, error);
    case STEP_FUSED: return run_fused(session, step, next, error);
    case STEP_COLLECTIVE: return world_run_collective(session, value, error);
    case STEP_ASSIGN:
        return buffer_copy(session, value->operands[0]->buffer, value->operands[1]->buffer, error);
    case STEP_REQUIRE: return require(session, value, error);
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
