/* Walks a plan's steps, as a small interpreter on the host.
 *
 * A step puts work on the device (a kernel, a call or a copy), or is the host's own: it checks or
 * computes a size, notes where a result lies, or jumps. Branches and loops are jumps:
 *
 *     0  ENTER_LOOP     trip = 0
 *     1  BRANCH to 4    unless trip < n
 *     2  KERNEL
 *     3  REPEAT 0       trip += 1, and back to step 1
 *     4  SINK           the output is in this buffer
 *
 * A condition on sizes costs nothing. One on a tensor's value makes the host wait for the device.
 */
#include "runtime/steps.h"

#include "base/clock.h"
#include "runtime/distributed/world.h"

static Status note_result(Executable *executable, int step, const Value *sink, Error *error) {
    Result *result = executable->sinks[step];
    result->buffer = sink->operands[0]->buffer;
    return symbols_describe(&executable->symbols, sink->node, &result->tensor, error);
}

static Status test_condition(Executable *executable, const Value *statement, bool *holds,
                             Error *error) {
    int64_t condition = 0;
    if (statement->size) {
        TRY(symbols_evaluate(&executable->symbols, statement->size, &condition, error));
    } else {
        /* After a fault the values mean nothing, and a loop on them might never end. */
        TRY(fault_report(executable, error));
        TRY(executable->backend->copy(executable->backend, TO_HOST, (char *)&condition,
                                      buffer_address(executable, statement->operands[0]->buffer), 1,
                                      error));
    }
    *holds = condition != 0;
    return DTYPEC_OK;
}

static Status check_sizes(Executable *executable, const Value *value, Error *error) {
    if (!value->size)
        return symbols_check_requirements(&executable->symbols, value->node, executable->temporary,
                                          error);
    int64_t holds;
    TRY(symbols_evaluate(&executable->symbols, value->size, &holds, error));
    return holds ? DTYPEC_OK : fail_assertion(executable, value->node, error);
}

/* If the sizes are wrong, a kernel's fault is reported in preference. It came earlier, and may be
 * the model's own assertion about them. */
static Status require(Executable *executable, const Value *value, Error *error) {
    Status status = check_sizes(executable, value, error);
    if (status)
        TRY(fault_report(executable, error));
    return status;
}

static void begin_trip(Executable *executable, int loop, bool is_first) {
    executable->loop_visits[loop]++;
    const Symbol *trip = executable->plan->steps.items[loop].value->symbol;
    if (trip) {
        int64_t *count = &executable->symbols.values[trip->index];
        *count = is_first ? 0 : *count + 1;
        executable->symbols.known[trip->index] = true;
    }
}

/* `*next` is already the step after this one. */
static Status run_step(Executable *executable, const Step *step, int *next, Error *error) {
    const Value *value = step->value;
    bool holds = false;
    int64_t is_wanted = true;
    if (value->when)
        TRY(symbols_evaluate(&executable->symbols, value->when, &is_wanted, error));
    if (!is_wanted)
        return DTYPEC_OK;
    switch (step->kind) {
    case STEP_LET:
        return symbols_evaluate(&executable->symbols, value->size,
                                &executable->symbols.values[value->symbol->index], error);
    case STEP_KERNEL:
        return step->members ? run_multi_tensor(executable, step, next, error)
                             : run_kernel(executable, step, error);
    case STEP_CALL: return run_call(executable, step, next, error);
    case STEP_DECODING: return run_decoding(executable, step, next, error);
    case STEP_COLLECTIVE: return world_run_collective(executable, value, error);
    case STEP_ASSIGN:
        return buffer_copy(executable, value->operands[0]->buffer, value->operands[1]->buffer,
                           error);
    case STEP_REQUIRE: return require(executable, value, error);
    case STEP_SINK: return note_result(executable, *next - 1, value, error);
    case STEP_BRANCH:
        TRY(test_condition(executable, value, &holds, error));
        *next = holds ? *next : step->target;
        break;
    case STEP_JUMP: *next = step->target; break;
    case STEP_ENTER_LOOP: begin_trip(executable, *next - 1, true); break;
    case STEP_REPEAT:
        begin_trip(executable, step->target, false);
        *next = step->target + 1;
        break;
    }
    return DTYPEC_OK;
}

/* ---- Costs -------------------------------------------------------------------------------- */

static Status run_timed_step(Executable *executable, const Step *step, int *next, Error *error) {
    StepCost *cost = &executable->costs[*next - 1];
    int64_t launches = executable->info.launches;
    double start = clock_seconds();
    TRY(run_step(executable, step, next, error));
    TRY(executable->backend->finish(executable->backend, error));
    if (executable->info.launches > launches) {
        cost->seconds += clock_seconds() - start;
        cost->bytes += step_traffic(step, executable->symbols.values);
        cost->calls++;
    }
    return DTYPEC_OK;
}

Status steps_queue(Executable *executable, const Steps *steps, Error *error) {
    for (int i = 0; i < steps->count; i++)
        executable->loop_visits[i] = 0;
    for (int next = 0; next < steps->count;) {
        const Step *step = &steps->items[next++];
        TRY((executable->costs ? run_timed_step : run_step)(executable, step, &next, error));
    }
    return DTYPEC_OK;
}

Status steps_queue_run(Executable *executable, Error *error) {
    for (int i = 0; i < executable->outputs.count; i++)
        executable->outputs.items[i].buffer = NULL;
    for (int i = 0; i < executable->states.count; i++)
        executable->states.items[i].next.buffer = NULL;
    executable->info.launches = 0;
    return steps_queue(executable, &executable->plan->steps, error);
}
