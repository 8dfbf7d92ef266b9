/* OpenBLAS comes in three builds under one name. Each must be limited to one thread a call in its
 * own way, or its threads would compete with ours:
 *
 *   pthreads  has one thread count for the whole process, which we set and restore;
 *   OpenMP    follows the calling thread's OpenMP setting, which each task sets and restores;
 *   serial    has no threads, and no locks either: two calls at once share a work buffer and give
 *             wrong numbers. So there is one call at a time, across all sessions.
 */
#include "runtime/cpu/gemm/openblas.h"

#include <pthread.h>

#include "base/library.h"
#include "base/memory.h"
#include "runtime/cpu/gemm/halves.h"

/* From cblas.h, whose values every BLAS shares. */
enum { ROW_MAJOR = 101, AS_STORED = 111, TRANSPOSED = 112 };

enum {
    TASK_WORK = 1 << 18, /* multiplications that are worth a task */
    MAX_TASKS = 64,      /* OpenBLAS has a fixed number of work buffers */
    PANEL = 512,         /* the side of the square of a 16-bit operand that is widened at a time */
    STRIP = 16,          /* rows or columns are divided in multiples of this */
};

typedef enum { SERIAL, PTHREADS, OPENMP } Build; /* as openblas_get_parallel numbers them */

// clang-format off
#define OPENBLAS_FUNCTIONS(X) \
    X(cblas_sgemm) X(cblas_dgemm) X(openblas_get_config) X(openblas_get_parallel) \
    X(openblas_get_num_threads) X(openblas_set_num_threads)
#define OPENMP_FUNCTIONS(X) X(omp_get_max_threads) X(omp_set_num_threads)
// clang-format on

struct CpuBlas {
    void (*cblas_sgemm)(int, int, int, int, int, int, float, const void *, int, const void *, int,
                        float, void *, int);
    void (*cblas_dgemm)(int, int, int, int, int, int, double, const void *, int, const void *, int,
                        double, void *, int);
    const char *(*openblas_get_config)(void);
    int (*openblas_get_parallel)(void);
    int (*openblas_get_num_threads)(void);
    void (*openblas_set_num_threads)(int);
    int (*omp_get_max_threads)(void);
    void (*omp_set_num_threads)(int);
    Build build;
    float *panels; /* one for each task */
};

/* ---- Sharing the library with other sessions ---------------------------------------------- */

/* Held during a GEMM: alone for the serial build, and otherwise shared. A fork takes it alone,
 * so that the child never finds one of OpenBLAS's locks or buffers taken. */
static pthread_rwlock_t in_use = PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;

static void before_fork(void) {
    pthread_rwlock_wrlock(&in_use);
}

static void after_fork_in_parent(void) {
    pthread_rwlock_unlock(&in_use);
}

static void after_fork_in_child(void) {
    in_use = (pthread_rwlock_t)PTHREAD_RWLOCK_WRITER_NONRECURSIVE_INITIALIZER_NP;
}

static void watch_forks(void) {
    (void)pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

/* The process's setting is put back when no session is multiplying. */
static void borrow_thread_setting(const CpuBlas *blas, int change) {
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
    static int borrowers, original;
    pthread_mutex_lock(&lock);
    if (!borrowers) {
        original = blas->openblas_get_num_threads();
        blas->openblas_set_num_threads(1);
    }
    borrowers += change;
    if (!borrowers)
        blas->openblas_set_num_threads(original);
    pthread_mutex_unlock(&lock);
}

static void begin_use(const CpuBlas *blas) {
    if (blas->build == SERIAL)
        pthread_rwlock_wrlock(&in_use);
    else
        pthread_rwlock_rdlock(&in_use);
    if (blas->build == PTHREADS)
        borrow_thread_setting(blas, 1);
}

static void end_use(const CpuBlas *blas) {
    if (blas->build == PTHREADS)
        borrow_thread_setting(blas, -1);
    pthread_rwlock_unlock(&in_use);
}

/* ---- Loading ------------------------------------------------------------------------------ */

static Status load(CpuBlas *blas, Error *error) {
    static const char *const paths[] = {"libopenblas.so.0", "libopenblas.so", NULL};
#define ROW(function) LIBRARY_ROW(CpuBlas, function)
    static const LibraryFunction functions[] = {OPENBLAS_FUNCTIONS(ROW)},
                                 openmp[] = {OPENMP_FUNCTIONS(ROW)};
    Status status = library_load(paths, functions, COUNT_OF(functions), blas, error);
    if (status) {
        error_prefix(
            error,
            "matrix products in f64, or without AVX2, need OpenBLAS (apt install libopenblas0): ");
        return status;
    }
    /* Looked up through OpenBLAS, these come from the OpenMP runtime that it was linked with. A
     * build whose threads we cannot control is treated as serial, which is safe for any. */
    int parallel = blas->openblas_get_parallel();
    if (parallel == OPENMP && !library_load(paths, openmp, COUNT_OF(openmp), blas, NULL))
        blas->build = OPENMP;
    else
        blas->build = parallel == PTHREADS ? PTHREADS : SERIAL;
    return DTYPEC_OK;
}

Status cpu_blas_open(Arena *arena, int threads, CpuBlas **blas, Error *error) {
    *blas = NEW(arena, CpuBlas);
    size_t tasks = (size_t)(threads < MAX_TASKS ? threads : MAX_TASKS);
    if (!((*blas)->panels = memory_allocate(tasks * PANEL * PANEL * sizeof(float))))
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    arena_defer(arena, memory_free, (*blas)->panels);
    TRY(load(*blas, error));
    /* After OpenBLAS has added its own handler, which stops its threads, so that ours runs first.
     */
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, watch_forks);
    return DTYPEC_OK;
}

Status cpu_blas_describe(Arena *arena, LibraryFacts *facts, Error *error) {
    static const char *const builds[] = {
        [SERIAL] = " (serial, so its GEMMs take one thread: apt install libopenblas0-pthread)",
        [PTHREADS] = "",
        [OPENMP] = " (OpenMP)"};
    CpuBlas blas;
    TRY(load(&blas, error));
    const char *version = blas.openblas_get_config(); /* "OpenBLAS 0.3.21 DYNAMIC_ARCH ..." */
    version += strcspn(version, "0123456789");
    *facts = (LibraryFacts){
        arena_format(arena, "%.*s%s", (int)strcspn(version, " "), version, builds[blas.build]),
        library_path(&blas)};
    return DTYPEC_OK;
}

/* ---- Multiplying -------------------------------------------------------------------------- */

typedef struct {
    const CpuBlas *blas;
    const Gemm *gemm;
    int tasks;
    int64_t strips; /* into which each matrix of the batch is cut, across its longer side */
} Job;

/* One matrix, or a part of one. Strides count elements. */
typedef struct {
    int64_t m, n, k;
    MatrixOperand a, b;
    char *result;
    int64_t result_stride;
    bool adds; /* to the result */
} Part;

static void advance(MatrixOperand *factor, int64_t rows, int64_t columns) {
    int64_t elements =
        factor->transposed ? columns * factor->leading + rows : rows * factor->leading + columns;
    factor->address += elements * dtype_bytes(factor->dtype);
}

static void call_blas(const CpuBlas *blas, const Part *part) {
    const MatrixOperand *a = &part->a, *b = &part->b;
    int left = a->transposed ? TRANSPOSED : AS_STORED,
        right = b->transposed ? TRANSPOSED : AS_STORED;
    int m = (int)part->m, n = (int)part->n, k = (int)part->k;
    if (a->dtype == DT_F32)
        blas->cblas_sgemm(ROW_MAJOR, left, right, m, n, k, 1, a->address, (int)a->leading,
                          b->address, (int)b->leading, part->adds, part->result,
                          (int)part->result_stride);
    else
        blas->cblas_dgemm(ROW_MAJOR, left, right, m, n, k, 1, a->address, (int)a->leading,
                          b->address, (int)b->leading, part->adds, part->result,
                          (int)part->result_stride);
}

/* The length of the equal pieces, none longer than a panel's side, into which `length` is cut. */
static int64_t panel_side(int64_t length) {
    int64_t pieces = (length - 1) / PANEL + 1;
    return ((length - 1) / pieces / STRIP + 1) * STRIP;
}

/* A 16-bit weight is read in place, and never exists whole in f32. */
static void multiply_by_panels(const CpuBlas *blas, const Part *whole, float *panel) {
    int64_t width = panel_side(whole->n), depth = panel_side(whole->k);
    for (int64_t column = 0; column < whole->n; column += width) {
        for (int64_t done = 0; done < whole->k; done += depth) {
            Part part = *whole;
            part.n = whole->n - column < width ? whole->n - column : width;
            part.k = whole->k - done < depth ? whole->k - done : depth;
            part.result += column * (int64_t)sizeof(float);
            part.adds = done > 0;
            advance(&part.a, 0, done);
            advance(&part.b, done, column);

            MatrixOperand *b = &part.b;
            int64_t lines = b->transposed ? part.n : part.k,
                    length = b->transposed ? part.k : part.n;
            for (int64_t line = 0; line < lines; line++)
                widen_halves(b->dtype, panel + line * length,
                             (const uint16_t *)b->address + line * b->leading, length);
            *b = (MatrixOperand){DT_F32, (const char *)panel, 0, length, b->transposed};
            call_blas(blas, &part);
        }
    }
}

static void multiply_strip(const Job *job, int task, int64_t matrix, int64_t strip) {
    const Gemm *whole = job->gemm;
    Part part = {whole->m, whole->n, whole->k, whole->a, whole->b, whole->result, whole->n};
    int64_t row = 0, column = 0;
    int64_t *length = part.m > part.n ? &part.m : &part.n,
            *start = part.m > part.n ? &row : &column;
    int64_t share = ((*length - 1) / job->strips / STRIP + 1) * STRIP;
    *start = strip * share;
    *length = *length - *start < share ? *length - *start : share;
    if (*length <= 0)
        return;

    part.a.address += matrix * part.a.batch_stride * dtype_bytes(part.a.dtype);
    part.b.address += matrix * part.b.batch_stride * dtype_bytes(part.b.dtype);
    advance(&part.a, row, 0);
    advance(&part.b, 0, column);
    part.result += (matrix * whole->result_batch_stride + row * whole->n + column) *
                   dtype_bytes(compute_dtype(part.a.dtype));
    float *panel = job->blas->panels + (size_t)task * PANEL * PANEL;
    if (part.b.dtype != part.a.dtype)
        multiply_by_panels(job->blas, &part, panel);
    else
        call_blas(job->blas, &part);
}

static void multiply_share(const void *context, int task, int thread) {
    (void)thread;
    const Job *job = context;
    const CpuBlas *blas = job->blas;
    int original = blas->build == OPENMP ? blas->omp_get_max_threads() : 0;
    if (original)
        blas->omp_set_num_threads(1);
    int64_t total = job->gemm->batch * job->strips;
    for (int64_t i = total * task / job->tasks; i < total * (task + 1) / job->tasks; i++)
        multiply_strip(job, task, i / job->strips, i % job->strips);
    if (original)
        blas->omp_set_num_threads(original);
}

void cpu_blas_multiply(const CpuBlas *blas, Pool *pool, const Gemm *gemm) {
    double work =
        (double)gemm->batch * (double)gemm->m * (double)gemm->n * (double)gemm->k / TASK_WORK;
    int tasks = pool_size(pool) < MAX_TASKS ? pool_size(pool) : MAX_TASKS;
    if (work < 1 || blas->build == SERIAL)
        tasks = 1;
    else if (work < tasks)
        tasks = (int)work;
    Job job = {blas, gemm, tasks, gemm->batch < tasks ? tasks : 1};
    begin_use(blas);
    pool_run(pool, multiply_share, &job, tasks);
    end_use(blas);
}
