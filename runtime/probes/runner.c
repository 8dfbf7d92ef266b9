/* Nearly all of a probe's time goes to compiling. So the fallbacks of all the probes form one
 * graph, which is compiled once. Each fast path compiles its own kernel or loads a library, and
 * gets its own session, so that a failure is charged to it alone. Each of these sessions is a job,
 * and threads take jobs from a shared counter. */
#include "runtime/probes/runner.h"

#include <math.h>
#include <stdatomic.h>

#include "base/integer.h"
#include "base/thread.h"
#include "formats/dtg.h"
#include "runtime/cuda/compiler.h"
#include "runtime/session/session.h"

enum { RUNS = 3 }; /* of a fast path: the second is captured, and the third replayed */

/* One session. Until the threads are joined, only the one that took it touches it. */
typedef struct {
    const ProbeRunner *runner;
    int first, count; /* of the probes */
    Target target;
    int runs;

    Arena arena;
    ProbeGraph graph;
    dtypec_session *session;
    Status status;
    Error error;
} Job;

struct ProbeRunner {
    Arena *arena;
    Probes probes;
    dtypec_options options;
    Target target;

    Job *jobs; /* the fallbacks, and then one for each probe */
    int job_count;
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

static Status run_job(void *context, Error *error) {
    Job *job = context;
    const ProbeRunner *runner = job->runner;
    Arena *arena = &job->arena;
    ProbeGraph *graph = &job->graph;
    graph->graph = graph_new(arena, size_pool_new(arena), "probe");
    for (int i = job->first; i < job->first + job->count; i++)
        probe_add(graph, &runner->probes.items[i], i, runner->target);

    Bytes encoded = dtg_encode(arena, graph->graph);
    dtypec_model *model;
    TRY(dtypec_model_parse(encoded.bytes, encoded.length, &model, error));
    arena_defer(arena, free_model, model);
    dtypec_options options = runner->options;
    options.params = graph->tensors.items;
    options.param_count = (size_t)graph->tensors.count;
    TRY(session_create_for_probe(model, &options, job->target, &job->session, error));
    arena_defer(arena, free_session, job->session);
    for (int run = 0; run < job->runs; run++)
        TRY(dtypec_session_run(job->session, options.params, options.param_count, error));
    return DTYPEC_OK;
}

static void *take_jobs(void *context) {
    ProbeRunner *runner = context;
    for (int i; (i = atomic_fetch_add(&runner->taken, 1)) < runner->job_count;)
        runner->jobs[i].status = guard(run_job, &runner->jobs[i], &runner->jobs[i].error);
    return NULL;
}

static void join_threads(ProbeRunner *runner) {
    while (runner->thread_count)
        pthread_join(runner->threads[--runner->thread_count], NULL);
}

static void stop_runner(void *resource) {
    ProbeRunner *runner = resource;
    atomic_store(&runner->taken, runner->job_count);
    join_threads(runner);
    for (int i = 0; i < runner->job_count; i++)
        arena_free(&runner->jobs[i].arena);
}

static Target fallback_target(Target target) {
    static const Feature probed[] = {FEATURE_GEMM_EPILOGUE, FEATURE_CONVOLUTION, FEATURE_ATTENTION,
                                     FEATURE_DECODING, FEATURE_DEPENDENT_LAUNCH};
    for (int i = 0; i < COUNT_OF(probed); i++)
        target_remove(&target, probed[i]);
    return target;
}

ProbeRunner *probe_runner_start(Arena *arena, Probes probes, int gpu, Target target,
                                const char *cache_folder) {
    ProbeRunner *runner = NEW(arena, ProbeRunner);
    runner->arena = arena;
    runner->probes = probes;
    runner->options = (dtypec_options){DTYPEC_OPTIONS, DTYPEC_DEVICE_CUDA, gpu,
                                       .cache_dir = cache_folder ? cache_folder : ""};
    runner->target = target;
    runner->job_count = probes.count ? probes.count + 1 : 0;
    runner->jobs = NEW_ARRAY(arena, Job, probes.count + 1);
    runner->jobs[0] = (Job){runner, 0, probes.count, fallback_target(target), 1};
    for (int i = 0; i < probes.count; i++)
        runner->jobs[i + 1] = (Job){runner, i, 1, target, RUNS};

    /* The caller's thread joins in when it is free, and does all if no other can be started. */
    int max_threads = (int)smaller(runner->job_count, count_cores());
    runner->threads = NEW_ARRAY(arena, pthread_t, max_threads);
    arena_defer(arena, stop_runner, runner);
    while (runner->thread_count < max_threads &&
           !thread_start(&runner->threads[runner->thread_count], CUDA_COMPILER_STACK_BYTES,
                         take_jobs, runner))
        runner->thread_count++;
    return runner;
}

/* ---- Results ------------------------------------------------------------------------------ */

static double element(const Tensor *tensor, size_t index) {
    size_t bytes = (size_t)dtype_bytes(tensor->dtype);
    return dtype_load_real(tensor->dtype, (const char *)tensor->data + index * bytes);
}

/* NULL if they agree. */
static const char *find_difference(Arena *arena, const Tensor *fast, const Tensor *fallback,
                                   double tolerance) {
    size_t count = 1;
    for (int axis = 0; axis < fallback->rank; axis++)
        count *= (size_t)fallback->shape[axis];
    double largest = 0;
    for (size_t i = 0; i < count; i++)
        largest = fmax(largest, fabs(element(fallback, i)));
    for (size_t i = 0; i < count; i++)
        if (!(fabs(element(fast, i) - element(fallback, i)) <= tolerance * largest))
            return arena_format(arena, "it gave %.9g where the plain decomposition gave %.9g",
                                element(fast, i), element(fallback, i));
    return NULL;
}

static Status compare(const ProbeRunner *runner, const Job *job, ProbeResult *result,
                      Error *error) {
    for (int i = 0; i < job->graph.output_count && result->outcome == PROBE_PASSED; i++) {
        const struct ProbeOutput *output = &job->graph.outputs[i];
        Tensor fast, fallback;
        TRY(dtypec_session_output(job->session, output->name, &fast, error));
        TRY(dtypec_session_output(runner->jobs[0].session, output->name, &fallback, error));
        const char *difference =
            find_difference(runner->arena, &fast, &fallback, output->tolerance);
        if (difference)
            *result = (ProbeResult){PROBE_MISMATCH, output->feature, difference};
    }
    return DTYPEC_OK;
}

static Status report_failure(const Job *job, Error *error) {
    return FAIL(error, job->status, "a probe could not run: %s", job->error.message);
}

Status probe_runner_finish(ProbeRunner *runner, ProbeResult *results, Error *error) {
    take_jobs(runner);
    join_threads(runner);
    const Job *fallback = &runner->jobs[0], *fast = &runner->jobs[1];
    for (int i = 0; i < runner->probes.count; i++) {
        const char *message = fast[i].error.message;
        results[i] = (ProbeResult){PROBE_PASSED, runner->probes.items[i].feature, ""};
        if (fast[i].status && fast[i].status != DTYPEC_OUT_OF_MEMORY)
            results[i] =
                (ProbeResult){PROBE_FAILED, results[i].feature,
                              arena_string(runner->arena, message, strcspn(message, "\n"))};
    }
    if (fallback->status)
        return report_failure(fallback, error);
    for (int i = 0; i < runner->probes.count; i++) {
        if (fast[i].status == DTYPEC_OUT_OF_MEMORY)
            return report_failure(&fast[i], error);
        TRY(compare(runner, &fast[i], &results[i], error));
    }
    return DTYPEC_OK;
}
