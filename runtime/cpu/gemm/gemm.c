/* CALL_GEMM. With a few rows, the weight is streamed past them, unpacked. With more, it is a
 * blocked GEMM. OpenBLAS does f64, and everything on a processor without AVX2. */
#include <string.h>

#include "runtime/cpu/calls.h"
#include "runtime/cpu/epilogue.h"
#include "runtime/cpu/gemm/blocked.h"
#include "runtime/cpu/gemm/openblas.h"
#include "runtime/cpu/gemm/weights.h"

enum {
    MIN_STREAMED_DEPTH = 128,     /* below which finishing the sums costs more than packing */
    MAX_STREAMED_DEPTH = 1 << 14, /* above which the sums would lose too much accuracy */
    STRIP_STEP = 48,              /* columns: whole cache lines, and whole blocks of dot products */
    TASK_ELEMENTS = 1 << 16,      /* of memory, that are worth a task */
    MAX_TASKS = 1 << 16,
    PACKED_STRIP = 128, /* columns of a weight that one task packs; a whole number of panels */
};

typedef struct {
    const Cpu *cpu;
    const BoundCall *bound;
    int64_t matrices, m, n, k;
    int64_t parts, tasks, strip_columns;
} Job;

/* ---- Many rows ---------------------------------------------------------------------------- */

/* Rows of an odd number of bf16, each with a 0 after it. */
static void pad_rows(char *spare, const MatrixOperand *a, int64_t rows, const DepthBlock *block) {
    int64_t row_bytes = block->words * WORD_BYTES;
    for (int64_t row = 0; row < rows; row++) {
        memset(spare + (row + 1) * row_bytes - WORD_BYTES, 0, WORD_BYTES);
        memcpy(spare + row * row_bytes, a->address + row * a->leading * 2,
               (size_t)block->length * 2);
    }
}

static Lookahead find_matrix_rows(const BlockedGemm *gemm, const LeftRows *rows,
                                  const DepthBlock *block, const char **left, char *spare) {
    MatrixOperand a = matrix_at(gemm->bound, 0, rows->matrix, rows->first, block->first);
    int64_t bytes = gemm->depth.has_pairs ? 2 : 4, stride = a.leading * bytes;
    const char *next = a.address + rows->count * (a.transposed ? bytes : stride);
    Lookahead ahead = {0};
    if (rows->first + rows->count < gemm->m)
        ahead = lookahead_of(next, a.transposed ? block->length : rows->count,
                             (a.transposed ? rows->count : block->length) * bytes, stride);
    if (a.transposed || block->length * bytes % WORD_BYTES) {
        const Microkernels *micro = gemm->context;
        if (a.transposed)
            micro->transpose_left((float *)spare, &a, rows->count, block->length);
        else
            pad_rows(spare, &a, rows->count, block);
        a.address = spare;
        stride = block->words * WORD_BYTES;
    }
    point_at_rows(left, a.address, stride, rows->count);
    return ahead;
}

typedef struct {
    const Microkernels *micro;
    const BlockedGemm *gemm;
    float *packed;
} Packing;

static void pack_strip(const void *context, int task, int thread) {
    (void)thread;
    const Packing *packing = context;
    const BlockedGemm *gemm = packing->gemm;
    int64_t column = (int64_t)task * PACKED_STRIP;
    for (int64_t index = 0; index < gemm->depth.blocks; index++) {
        DepthBlock block = depth_block(&gemm->depth, index);
        MatrixOperand b = matrix_at(gemm->bound, 1, 0, block.first, column);
        int64_t before = block.words_before * in_whole_vectors(packing->micro, gemm->n);
        packing->micro->pack(packing->packed + before + column * block.words, &b, block.length,
                             smaller(PACKED_STRIP, gemm->n - column), gemm->depth.has_pairs);
    }
}

static Status pack_weight(Cpu *cpu, const void *context, char *packed, Error *error) {
    (void)error;
    Packing packing = {microkernels_for(cpu->isa), context, (float *)packed};
    cpu_run(cpu, pack_strip, &packing, (int)divide_up(packing.gemm->n, PACKED_STRIP));
    return DTYPEC_OK;
}

/* Packing the weight in every run costs about as much as ten more rows. It is packed once instead
 * if that takes no more memory: it is not widened, and its packed form can replace its pages in a
 * file. A decoder's cannot, since it reads those pages for every token. */
static Status find_packed_weight(Cpu *cpu, BlockedGemm *gemm, Error *error) {
    const BoundCall *bound = gemm->bound;
    const Array *b = &bound->operands[1];
    bool is_dense = larger(b->strides[2], b->strides[3]) == b->sizes[gemm_is_transposed(b) ? 2 : 3];
    if (gemm->matrices > 1 || b->dtype != bound->operands[0].dtype || !is_dense ||
        (bound->call->alternative && cpu->calls->has_states))
        return DTYPEC_OK;
    int64_t words = gemm->depth.run_words * in_whole_vectors(microkernels_for(cpu->isa), gemm->n);
    const char *packed;
    TRY(replaced_weight(cpu, bound, pack_weight, gemm, words * WORD_BYTES, &packed, error));
    gemm->packed = (const float *)packed;
    return DTYPEC_OK;
}

/* ---- A few rows --------------------------------------------------------------------------- */

static bool has_few_rows(const Job *job) {
    const Array *a = &job->bound->operands[0], *b = &job->bound->operands[1];
    return job->m <= (b->dtype == DT_F32 ? MAX_STREAMED_ROWS / 2 : MAX_STREAMED_ROWS) &&
           job->k >= MIN_STREAMED_DEPTH && job->k <= MAX_STREAMED_DEPTH && !gemm_is_transposed(a);
}

static void stream_strips(const void *context, int task, int thread) {
    (void)thread;
    const Job *job = context;
    const BoundCall *bound = job->bound;
    const char *bias = bound->operands[2].address;
    int64_t across = job->parts / job->matrices, bytes = dtype_bytes(bound->result.dtype);
    for (int64_t i = job->parts * task / job->tasks; i < job->parts * (task + 1) / job->tasks;
         i++) {
        int64_t matrix = i / across, row = matrix * job->m,
                column = i % across * job->strip_columns;
        StreamTile tile = {.a = matrix_at(bound, 0, matrix, 0, 0),
                           .b = matrix_at(bound, 1, matrix, 0, column),
                           .rows = job->m,
                           .columns = smaller(job->strip_columns, job->n - column),
                           .depth = job->k,
                           .bias = bias ? bias + column * bytes : NULL,
                           .result = bound->result.address + (row * job->n + column) * bytes,
                           .result_stride = job->n,
                           .result_dtype = bound->result.dtype};
        microkernels_for(job->cpu->isa)->stream(&tile);
        cpu_run_epilogue(job->cpu, bound, row, row + job->m, column, column + tile.columns);
    }
}

static void multiply_few_rows(Job *job) {
    if (gemm_is_transposed(&job->bound->operands[1])) {
        job->strip_columns = divide_up(TASK_ELEMENTS, job->k * STRIP_STEP) * STRIP_STEP;
    } else { /* memory is read fastest in long runs, which lie along a strip's rows */
        int64_t threads = divide_up(pool_size(job->cpu->pool), job->matrices);
        int64_t strips = divide_up(job->n, threads * MAX_STREAMED_COLUMNS) * threads;
        job->strip_columns = divide_up(job->n, strips * CACHE_LINE) * CACHE_LINE;
    }
    job->parts = job->matrices * divide_up(job->n, job->strip_columns);
    int64_t per_task = divide_up(TASK_ELEMENTS, smaller(job->strip_columns, job->n) * job->k);
    job->tasks = smaller(divide_up(job->parts, per_task), MAX_TASKS);
    cpu_run(job->cpu, stream_strips, job, (int)job->tasks);
}

/* ---- OpenBLAS ----------------------------------------------------------------------------- */

/* Only a GEMM in f64 comes here with a bias. */
static void finish_rows(const void *context, int task, int thread) {
    (void)thread;
    const Job *job = context;
    const double *bias = (const double *)job->bound->operands[2].address;
    int64_t first = job->parts * task / job->tasks, end = job->parts * (task + 1) / job->tasks;
    for (int64_t row = first; bias && row < end; row++) {
        double *sums = (double *)job->bound->result.address + row * job->n;
        for (int64_t column = 0; column < job->n; column++)
            sums[column] += bias[column];
    }
    cpu_run_epilogue(job->cpu, job->bound, first, end, 0, job->n);
}

static void multiply_by_blas(Job *job) {
    if (is_dry_run(&job->cpu->backend))
        return;
    for (int64_t i = 0; i < gemm_count(job->bound); i++) {
        Gemm gemm = gemm_at(job->bound, i);
        cpu_blas_multiply(job->cpu->calls->blas, job->cpu->pool, &gemm);
    }
    job->parts = job->matrices * job->m;
    job->tasks = smaller(divide_up(job->parts, divide_up(TASK_ELEMENTS, job->n)), MAX_TASKS);
    if (job->bound->operands[2].address || job->bound->epilogue)
        cpu_run(job->cpu, finish_rows, job, (int)job->tasks);
}

Status cpu_gemm(Cpu *cpu, const BoundCall *bound, Error *error) {
    const Array *a = &bound->operands[0];
    const int64_t *sizes = bound->result.sizes;
    Job job = {cpu, bound, sizes[0] * sizes[1], sizes[2], sizes[3], a->sizes[3]};
    if (needs_blas(cpu->isa, a->dtype)) {
        multiply_by_blas(&job);
    } else if (has_few_rows(&job)) {
        multiply_few_rows(&job);
    } else {
        /* Longer sums are faster, and what they lose does not show in a result of 16 bits. */
        int64_t words = bound->result.dtype == DT_F32 ? BLOCK_WORDS : 2 * BLOCK_WORDS;
        BlockedGemm gemm = {bound,
                            job.matrices,
                            job.m,
                            1,
                            job.n,
                            depth_of(1, job.k, a->dtype, words),
                            find_matrix_rows,
                            microkernels_for(cpu->isa)};
        TRY(find_packed_weight(cpu, &gemm, error));
        return blocked_gemm_run(cpu, &gemm, error);
    }
    return DTYPEC_OK;
}
