/* Nearly all of a probe's time goes to compiling. The plain sides of all the probes are therefore
 * one graph, with one program. Each fast side compiles a kernel of its own or loads a library, and
 * has its own session, so that a failure is charged to it alone. Threads share out the sessions. */
#include "runtime/probes/trial.h"

#include <math.h>
#include <stdatomic.h>

#include "base/integer.h"
#include "base/thread.h"
#include "formats/dtg.h"
#include "runtime/cuda/compiler.h"
#include "runtime/session/session.h"

enum { RUNS = 3 }; /* on the fast side: the second is recorded, and the third replayed */

/* One session. Until the trial is over, only the thread that took it touches it. */
typedef struct {
    const Trial *trial;
    int first, count; /* of the probes */
    Target target;
    int runs;

    Arena arena;
    ProbeGraph graph;
    dtypec_session *session;
    Status status;
    Error error;
} Side;

struct Trial {
    Arena *arena;
    Probes probes;
    dtypec_options options;
    Target target;

    Side *sides; /* the plain one, and then one for each probe */
    int side_count;
    atomic_int taken;
    pthread_t *threads;
    int thread_count;
};

static void free_model(void *model) {
    dtypec_model_free(model);
}

static void free_session(void *session) {
    dtypec_session_free(session);
}

static Status run_side(void *context, Error *error) {
    Side *side = context;
    const Trial *trial = side->trial;
    Arena *arena = &side->arena;
    ProbeGraph *graph = &side->graph;
    graph->graph = graph_new(arena, size_pool_new(arena), "probe");
    for (int i = side->first; i < side->first + side->count; i++)
        probe_add(graph, &trial->probes.items[i], i, trial->target);

    Bytes encoded = dtg_encode(arena, graph->graph);
    dtypec_model *model;
    TRY(dtypec_model_parse(encoded.bytes, encoded.length, &model, error));
    arena_defer(arena, free_model, model);
    dtypec_options options = trial->options;
    options.params = graph->tensors.items;
    options.param_count = (size_t)graph->tensors.count;
    TRY(session_create_for_probe(model, &options, side->target, &side->session, error));
    arena_defer(arena, free_session, side->session);
    for (int run = 0; run < side->runs; run++)
        TRY(dtypec_session_run(side->session, options.params, options.param_count, error));
    return DTYPEC_OK;
}

static void *take_sides(void *context) {
    Trial *trial = context;
    for (int i; (i = atomic_fetch_add(&trial->taken, 1)) < trial->side_count;)
        trial->sides[i].status = guard(run_side, &trial->sides[i], &trial->sides[i].error);
    return NULL;
}

static void join_threads(Trial *trial) {
    while (trial->thread_count)
        pthread_join(trial->threads[--trial->thread_count], NULL);
}

static void end_trial(void *resource) {
    Trial *trial = resource;
    atomic_store(&trial->taken, trial->side_count);
    join_threads(trial);
    for (int i = 0; i < trial->side_count; i++)
        arena_free(&trial->sides[i].arena);
}

static Target plain_target(Target target) {
    static const Feature probed[] = {FEATURE_GEMM_EPILOGUE, FEATURE_CONVOLUTION, FEATURE_ATTENTION,
                                     FEATURE_DECODING, FEATURE_DEPENDENT_LAUNCH};
    for (int i = 0; i < COUNT_OF(probed); i++)
        target_remove(&target, probed[i]);
    return target;
}

Trial *trial_start(Arena *arena, Probes probes, int gpu, Target target, const char *cache_folder) {
    Trial *trial = NEW(arena, Trial);
    trial->arena = arena;
    trial->probes = probes;
    trial->options = (dtypec_options){DTYPEC_OPTIONS, DTYPEC_DEVICE_CUDA, gpu,
                                      .cache_dir = cache_folder ? cache_folder : ""};
    trial->target = target;
    trial->side_count = probes.count ? probes.count + 1 : 0;
    trial->sides = NEW_ARRAY(arena, Side, probes.count + 1);
    trial->sides[0] = (Side){trial, 0, probes.count, plain_target(target), 1};
    for (int i = 0; i < probes.count; i++)
        trial->sides[i + 1] = (Side){trial, i, 1, target, RUNS};

    /* The caller's thread joins in when it is free, and does all if no other can be started. */
    int most = (int)smaller(trial->side_count, count_cores());
    trial->threads = NEW_ARRAY(arena, pthread_t, most);
    arena_defer(arena, end_trial, trial);
    while (trial->thread_count < most &&
           !thread_start(&trial->threads[trial->thread_count], CUDA_COMPILER_STACK_BYTES,
                         take_sides, trial))
        trial->thread_count++;
    return trial;
}

/* ---- Verdicts ----------------------------------------------------------------------------- */

static double element(const Tensor *tensor, size_t index) {
    size_t bytes = (size_t)dtype_bytes(tensor->dtype);
    return dtype_load_real(tensor->dtype, (const char *)tensor->data + index * bytes);
}

/* NULL if they agree. */
static const char *find_difference(Arena *arena, const Tensor *fast, const Tensor *plain,
                                   double tolerance) {
    size_t count = 1;
    for (int axis = 0; axis < plain->rank; axis++)
        count *= (size_t)plain->shape[axis];
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(element(plain, i)));
    for (size_t i = 0; i < count; i++)
        if (!(fabs(element(fast, i) - element(plain, i)) <= tolerance * largest))
            return arena_format(arena, "it gave %.9g where the plain decomposition gave %.9g",
                                element(fast, i), element(plain, i));
    return NULL;
}

static Status compare(const Trial *trial, const Side *side, Verdict *verdict, Error *error) {
    for (int i = 0; i < side->graph.output_count && verdict->outcome == PASSED; i++) {
        const struct ProbeOutput *output = &side->graph.outputs[i];
        Tensor fast, plain;
        TRY(dtypec_session_output(side->session, output->name, &fast, error));
        TRY(dtypec_session_output(trial->sides[0].session, output->name, &plain, error));
        const char *difference = find_difference(trial->arena, &fast, &plain, output->tolerance);
        if (difference)
            *verdict = (Verdict){WRONG, output->feature, difference};
    }
    return DTYPEC_OK;
}

static Status pass_on(const Side *side, Error *error) {
    return FAIL(error, side->status, "a probe could not run: %s", side->error.message);
}

Status trial_finish(Trial *trial, Verdict *verdicts, Error *error) {
    take_sides(trial);
    join_threads(trial);
    const Side *plain = &trial->sides[0], *fast = &trial->sides[1];
    for (int i = 0; i < trial->probes.count; i++) {
        const char *message = fast[i].error.message;
        verdicts[i] = (Verdict){PASSED, trial->probes.items[i].feature, ""};
        if (fast[i].status && fast[i].status != DTYPEC_OUT_OF_MEMORY)
            verdicts[i] = (Verdict){BROKEN, verdicts[i].feature,
                                    arena_string(trial->arena, message, strcspn(message, "\n"))};
    }
    if (plain->status)
        return pass_on(plain, error);
    for (int i = 0; i < trial->probes.count; i++) {
        if (fast[i].status == DTYPEC_OUT_OF_MEMORY)
            return pass_on(&fast[i], error);
        TRY(compare(trial, &fast[i], &verdicts[i], error));
    }
    return DTYPEC_OK;
}
