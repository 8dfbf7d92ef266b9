#include "tests/backends/comparison.h"

#include <string.h>

#include "base/text.h"
#include "tests/backends/sessions.h"
#include "tests/backends/strided_runs.h"
#include "tests/reference/reference.h"
#include "tests/support/compare.h"
#include "tests/support/random.h"

enum { SEED = 7 };

static Runner chosen_runner;

void compare_through(Runner runner) {
    chosen_runner = runner;
}

typedef struct {
    const Comparison *comparison;
    Arena *arena;
    dtypec_session *session;
    StridedRuns *strided; /* instead, with its last outputs */
    Tensors outputs;
    Reference *reference;
    Tensors params;
    Text faults;
} Pair;

static const char *compare_output(Arena *arena, Agreement agreement, const Tensor *actual,
                                  const Tensor *expected) {
    DType dtype = expected->dtype;
    bool is_narrow = dtype_bytes(dtype) < 4;
    double drift = 32 * dtype_epsilon(is_narrow ? DT_F32 : dtype);
    switch (agreement) {
    case FOUR_ULP: return compare_steps(arena, actual, expected, is_narrow ? 1 : 4);
    case ONE_ROUNDING:
        return compare_relative(arena, actual, expected, dtype_epsilon(dtype) + drift);
    case WHOLE_MODEL: return compare_relative(arena, actual, expected, 1e-4);
    default: return compare_bits(arena, actual, expected);
    }
}

static Status find_output(Pair *pair, const char *name, Tensor *output, Error *error) {
    if (pair->session)
        return dtypec_session_output(pair->session, name, output, error);
    if (!tensors_find(&pair->outputs, name))
        return FAIL(error, DTYPEC_BAD_INPUT, "the executable did not reach it");
    *output = *tensors_find(&pair->outputs, name);
    return DTYPEC_OK;
}

static void compare_outputs(Pair *pair, const Tensors *expected, const char *sizes) {
    const Graph *graph = pair->comparison->graph;
    for (int i = 0; i < graph->nodes.count; i++) {
        if (graph->nodes.items[i]->op != OP_OUTPUT)
            continue;
        const char *name = graph->nodes.items[i]->attributes.name, *fault = NULL;
        const Tensor *wanted = tensors_find(expected, name);
        Tensor actual;
        Error error;
        if (find_output(pair, name, &actual, &error))
            fault = wanted ? error.message : NULL;
        else if (!wanted)
            fault = "the reference did not reach it";
        else
            fault = compare_output(pair->arena, pair->comparison->agreement, &actual, wanted);
        if (fault)
            text_format(&pair->faults, "  %s (%s): %s\n", name, sizes, fault);
    }
}

static Tensors make_inputs(Pair *pair, const char *sizes, int run) {
    Random random = {SEED + (uint64_t)run};
    Tensors tensors = random_inputs(pair->arena, pair->comparison->graph, sizes, random.state);
    for (int i = 0; i < tensors.count; i++) {
        const Tensor *tensor = &tensors.items[i];
        if (pair->comparison->values == AWKWARD)
            fill_awkward(tensor, &random);
        if (pair->comparison->values == TRAINED && dtype_is_float(tensor->dtype) &&
            tensor->rank > 1)
            fill_uniform(tensor, &random, -0.03, 0.03);
    }
    return tensors;
}

/* A session keeps the parameters that it was made with. */
static void restore_params(const Pair *pair, const Tensors *tensors) {
    const Graph *graph = pair->comparison->graph;
    for (int i = 0; i < graph->nodes.count; i++) {
        const char *name = graph->nodes.items[i]->attributes.name;
        if (graph->nodes.items[i]->op == OP_PARAM)
            *tensors_find(tensors, name) = *tensors_find(&pair->params, name);
    }
}

static bool has_op(const Graph *graph, Op op) {
    for (int i = 0; i < graph->nodes.count; i++)
        if (graph->nodes.items[i]->op == op)
            return true;
    return false;
}

static Status run_backend(Pair *pair, const Tensors *inputs, Error *error) {
    if (pair->session)
        return dtypec_session_run(pair->session, inputs->items, (size_t)inputs->count, error);
    /* An executable draws the numbers of a session's first run. */
    if (!has_op(pair->comparison->graph, OP_STATE))
        pair->reference = reference_new(pair->arena, pair->comparison->graph, SEED);
    pair->outputs.count = 0;
    return strided_run(pair->strided, inputs, SEED, &pair->outputs, error);
}

static Status open_backend(Pair *pair, dtypec_device device, Error *error) {
    const Graph *graph = pair->comparison->graph;
    if (chosen_runner != SESSIONS)
        return strided_runs_open(pair->arena, graph, device, &pair->params,
                                 chosen_runner == EXECUTABLES_EXAMPLES, &pair->strided, error);
    dtypec_options options = {.device = device,
                              .seed = SEED,
                              .params = pair->params.items,
                              .param_count = (size_t)pair->params.count};
    return session_open(pair->arena, graph, options, &pair->session, error);
}

static void compare_run(Pair *pair, const Tensors *inputs, const char *sizes) {
    Tensors expected;
    Error ours = {0}, theirs = {0};
    Status status = run_backend(pair, inputs, &ours);
    Status wanted =
        reference_run(pair->reference, inputs->items, inputs->count, &expected, &theirs);
    if (status != wanted || (status != DTYPEC_OK) != (pair->comparison->agreement == REFUSED))
        text_format(&pair->faults, "  (%s) the back end: %s; the reference: %s\n", sizes,
                    status ? ours.message : "ran", wanted ? theirs.message : "ran");
    else if (status == DTYPEC_OK)
        compare_outputs(pair, &expected, sizes);
}

const char *compare_with_reference(Arena *arena, const Comparison *comparison,
                                   dtypec_device device) {
    Pair pair = {comparison, arena, .faults = {arena}};
    pair.reference = reference_new(arena, comparison->graph, SEED);
    const char *rest = comparison->runs ? comparison->runs : "";
    for (int run = 0; rest; run++) {
        const char *end = strstr(rest, " | ");
        const char *sizes = end ? arena_string(arena, rest, (size_t)(end - rest)) : rest;
        rest = end ? end + strlen(" | ") : NULL;
        Tensors inputs = make_inputs(&pair, sizes, run);
        if (!run) {
            pair.params = inputs;
            Error error;
            if (open_backend(&pair, device, &error)) {
                bool needs_session = pair.strided && error.status == DTYPEC_UNSUPPORTED &&
                                     strstr(error.message, "branches on a tensor's value");
                return needs_session ? NULL : arena_format(arena, "  %s\n", error.message);
            }
        }
        restore_params(&pair, &inputs);
        compare_run(&pair, &inputs, sizes);
    }
    return pair.faults.bytes;
}
