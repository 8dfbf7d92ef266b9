/* Divides fused attention among the threads. The kernels are in panels.h for many queries, and in
 * rows.h for few.
 *
 * A "share" is a range of the queries that use one key head. If there are too few shares to keep
 * the threads busy, as in decoding with a single key head, the keys are split as well, and the
 * partial softmaxes are merged afterwards. */
#include "runtime/cpu/attention/attention.h"

#include "runtime/cpu/calls.h"

enum {
    PANEL_BYTES = 256 << 10, /* of a share's queries and sums, which stay in the L2 cache */
    MIN_WORK = 1 << 18,      /* multiplications that are worth handing to another thread */
    ROW_COST = 4,            /* the relative cost of one in decoding, which waits for memory */
    SHARES_PER_THREAD = 4,   /* so that a slow thread delays the others only a little */
    TASKS_PER_THREAD = 32,
    MIN_SPLIT = 4 * TILE_KEYS,
};

typedef struct {
    AttentionJob job;
    const AttentionKernels *kernels;
    bool in_panels;
    int64_t heads;             /* of keys, in the whole batch */
    int64_t units, units_each; /* panels or queries: of such a head, and of a share */
    int64_t shares_per_head, splits, keys_each;
    int64_t shares_per_task; /* counting each split as one */
    float *scratch, *parts;  /* `parts` is used only if the keys are split */
    int64_t scratch_each, parts_each;
} Division;

static const AttentionKernels *kernels_for(Isa isa) {
#ifdef __x86_64__
    return isa >= ISA_AVX512 ? &attention_avx512 : isa >= ISA_AVX2 ? &attention_avx2 : NULL;
#else
    (void)isa;
    return NULL;
#endif
}

static int64_t count_shares(const Division *division) {
    return division->heads * division->shares_per_head * division->splits;
}

/* A head's last queries come first: under a causal mask they take longest. */
static AttentionShare find_share(const Division *division, int64_t number) {
    const Array *k = division->job.k;
    int64_t split = number % division->splits, whole = number / division->splits;
    int64_t head = whole / division->shares_per_head;
    int64_t place = division->shares_per_head - 1 - whole % division->shares_per_head;
    AttentionShare share = {head / k->sizes[AXIS_HEADS], head % k->sizes[AXIS_HEADS],
                            place * division->units_each, .first_key = split * division->keys_each};
    share.count = smaller(division->units_each, division->units - share.first);
    share.end_key = smaller(share.first_key + division->keys_each, k->sizes[AXIS_LENGTH]);
    return share;
}

static void run_shares(const void *context, int task, int thread) {
    const Division *division = context;
    const AttentionKernels *kernels = division->kernels;
    const AttentionJob *job = &division->job;
    float *scratch = division->scratch + thread * division->scratch_each;
    int64_t first = task * division->shares_per_task;
    int64_t end = smaller(first + division->shares_per_task, count_shares(division));
    for (int64_t number = first; number < end; number++) {
        AttentionShare share = find_share(division, number);
        if (division->in_panels) {
            AttentionShare next = find_share(division, number + 1);
            kernels->attend_panels(job, &share, number + 1 < end ? &next : NULL, scratch);
        } else if (division->splits > 1) {
            kernels->attend_rows(job, &share, scratch,
                                 division->parts + number * division->parts_each);
        } else {
            float *parts = scratch + rows_scratch(job, division->units_each);
            kernels->attend_rows(job, &share, scratch, parts);
            kernels->merge_rows(job, &share, parts, 1, 0);
        }
    }
}

/* Into equal shares of at most so many units. */
static void divide_units(Division *division, int64_t most) {
    division->units_each = divide_up(division->units, divide_up(division->units, larger(most, 1)));
    division->shares_per_head = divide_up(division->units, division->units_each);
}

static void divide_panels(Division *division, int64_t wanted) {
    const AttentionJob *job = &division->job;
    int queries = division->kernels->panel_queries;
    int64_t bytes = (job->depth + job->value_depth) * queries * (int)sizeof(float);
    division->units = job->group * divide_up(job->queries, queries);
    int64_t most = smaller(larger(PANEL_BYTES / bytes, 2), MAX_PANELS);
    divide_units(division, smaller(most, division->heads * division->units / wanted));
    division->scratch_each = panels_scratch(job, division->units_each, queries);
}

static void divide_rows(Division *division, int64_t wanted) {
    const AttentionJob *job = &division->job;
    int64_t keys = division->keys_each;
    division->units = job->group * job->queries;
    divide_units(division, MAX_ROWS);
    int64_t splits = smaller(divide_up(wanted, count_shares(division)), keys / MIN_SPLIT);
    if (splits > 1) {
        division->keys_each = divide_up(divide_up(keys, splits), TILE_KEYS) * TILE_KEYS;
        division->splits = divide_up(keys, division->keys_each);
    }
    division->parts_each = division->units_each * pitch_for(job->value_depth);
    division->scratch_each = rows_scratch(job, division->units_each) + division->parts_each;
}

/* Returns how many tasks there are. */
static int divide(Division *division, int threads) {
    const AttentionJob *job = &division->job;
    const int64_t *sizes = job->k->sizes;
    division->in_panels = job->queries > division->kernels->lanes / 2;
    division->heads = sizes[AXIS_BATCH] * sizes[AXIS_HEADS];
    division->keys_each = sizes[AXIS_LENGTH];
    division->splits = 1;
    double work = (double)(division->heads * job->group * job->queries) *
                  (double)(sizes[AXIS_LENGTH] + 1) * (double)(job->depth + job->value_depth) *
                  (division->in_panels ? 1 : ROW_COST);
    int64_t tasks =
        threads == 1 ? 1 : (int64_t)fmin(work / MIN_WORK + 1, threads * TASKS_PER_THREAD);
    int64_t wanted = smaller(tasks, (int64_t)threads * SHARES_PER_THREAD);
    (division->in_panels ? divide_panels : divide_rows)(division, wanted);
    division->shares_per_task = divide_up(count_shares(division), tasks);
    return (int)divide_up(count_shares(division), division->shares_per_task);
}

static AttentionJob describe(const Cpu *cpu, const BoundCall *bound) {
    const Attention *attention = bound->call->attributes;
    const Array *q = &bound->operands[ATTENTION_Q], *v = &bound->operands[ATTENTION_V];
    AttentionJob job = {q,
                        &bound->operands[ATTENTION_K],
                        v,
                        &bound->result,
                        attention_group(bound),
                        q->sizes[AXIS_LENGTH],
                        q->sizes[AXIS_DEPTH],
                        v->sizes[AXIS_DEPTH],
                        attention_scale(bound),
                        attention->causal,
                        .in_pairs = q->dtype == DT_BF16 && cpu->isa >= ISA_AVX512_BF16 &&
                                    target_has(cpu->backend.target, FEATURE_BF16_GEMM),
                        .mask_arguments = attention_mask_arguments(bound)};
    if (bound->call->function)
        job.mask = (MaskFiller *)(void (*)(void))cpu->functions[bound->call->function->index];
    return job;
}

Status cpu_attention(Cpu *cpu, const BoundCall *bound, Error *error) {
    Division division = {describe(cpu, bound), kernels_for(cpu->isa)};
    if (!division.kernels)
        return FAIL(error, DTYPEC_UNSUPPORTED, "fused attention needs AVX2");
    int threads = pool_size(cpu->pool), tasks = divide(&division, threads);

    int64_t sets = division.splits > 1 ? count_shares(&division) : 0;
    int64_t floats = division.scratch_each + divide_up(sets, threads) * division.parts_each;
    char *scratch;
    TRY(cpu_scratch(cpu, (size_t)floats * sizeof(float), &scratch, error));
    if (is_dry_run(&cpu->backend))
        return DTYPEC_OK;
    division.scratch = (float *)scratch;
    division.parts = division.scratch + threads * division.scratch_each;

    cpu_run(cpu, run_shares, &division, tasks);
    for (int64_t set = 0; set < sets; set += division.splits) {
        AttentionShare share = find_share(&division, set);
        division.kernels->merge_rows(&division.job, &share,
                                     division.parts + set * division.parts_each, division.splits,
                                     division.parts_each);
    }
    return DTYPEC_OK;
}
