#include "runtime/cuda/precompile.h"

#include "base/integer.h"
#include "base/thread.h"
#include "codegen/ir/attention.h"
#include "runtime/cuda/calls.h"

enum { LIKELY_SIZE = 64 };

typedef struct {
    const CudaCompiler *compiler;
    Cache cache;
    const char *source;
    Arena arena; /* the thread's own */
    pthread_t thread;
} Job;

static bool guess_array(const Strided *x, const int64_t *symbols, Array *array) {
    *array = (Array){x->value->dtype, .rank = x->shape.rank};
    for (int axis = 0; axis < x->shape.rank; axis++)
        if (!size_evaluate(x->shape.sizes[axis], symbols, &array->sizes[axis]) ||
            !size_evaluate(x->strides[axis], symbols, &array->strides[axis]) ||
            array->sizes[axis] < 1 || array->sizes[axis] > UINT16_MAX)
            return false;
    return true;
}

static bool guess_call(Arena *arena, const SizePool *sizes, BoundCall *bound) {
    int64_t *symbols = NEW_ARRAY(arena, int64_t, size_symbol_count(sizes));
    for (int i = 0; i < size_symbol_count(sizes); i++) {
        SizeRange range = size_symbol_at(sizes, i)->range;
        symbols[i] = larger(range.low, smaller(LIKELY_SIZE, range.high));
    }
    for (int i = ATTENTION_Q; i <= ATTENTION_V; i++)
        if (!guess_array(&bound->call->operands[i], symbols, &bound->operands[i]))
            return false;
    return guess_array(&bound->call->result, symbols, &bound->result);
}

/* A call without a mask uses the kernel that its probe has already compiled. */
static const Call *find_masked_attention(const Plan *plan) {
    for (int i = 0; i < plan->calls.count; i++) {
        const Call *call = plan->calls.items[i];
        if (call->kind == CALL_ATTENTION && ((const Attention *)call->attributes)->cuda_mask)
            return call;
    }
    return NULL;
}

static Status compile(void *context, Error *error) {
    Job *job = context;
    return cuda_compile(job->compiler, &job->arena, &job->cache, job->source, &(CudaProgram){0},
                        error);
}

/* If it fails, so will the launch that needs the kernel, and that says why. */
static void *work(void *job) {
    (void)guard(compile, job, NULL);
    return NULL;
}

static void finish(void *resource) {
    Job *job = resource;
    pthread_join(job->thread, NULL);
    arena_free(&job->arena);
}

void cuda_compile_ahead(Cuda *cuda, Arena *arena, const Plan *plan) {
    BoundCall bound = {find_masked_attention(plan)};
    if (!bound.call || count_cores() < 2 || !cache_is_usable(&cuda->cache, arena) ||
        cuda_is_compiled(cuda->compiler, arena, &cuda->cache, plan->source.bytes) ||
        !guess_call(arena, plan->graph->sizes, &bound))
        return;
    Job *job = NEW(arena, Job);
    *job = (Job){cuda->compiler, cuda->cache, cuda_attention_program(cuda, arena, &bound)};
    if (!thread_start(&job->thread, CUDA_COMPILER_STACK_BYTES, work, job))
        arena_defer(arena, finish, job);
}
