#include "runtime/cpu_blas.h"

#include <pthread.h>

#include "base/library.h"

/* From cblas.h, whose values every BLAS shares. */
enum { ROW_MAJOR = 101, AS_STORED = 111, TRANSPOSED = 112 };

enum {
    TASK_WORK = 1 << 18, /* multiplications that are worth a task */
    MOST_TASKS = 64,     /* OpenBLAS has a fixed number of work buffers */
    STRIP = 16,          /* rows or columns are dealt in multiples of this */
};

#define OPENBLAS_FUNCTIONS(X) \
    X(cblas_sgemm) X(cblas_dgemm) X(openblas_get_num_threads) X(openblas_set_num_threads)

struct CpuBlas {
    void (*cblas_sgemm)(int, int, int, int, int, int, float, const void *, int, const void *, int,
                        float, void *, int);
    void (*cblas_dgemm)(int, int, int, int, int, int, double, const void *, int, const void *, int,
                        double, void *, int);
    int (*openblas_get_num_threads)(void);
    void (*openblas_set_num_threads)(int);
};

Status cpu_blas_open(Arena *arena, CpuBlas **blas, Error *error) {
    static const char *const paths[] = {"libopenblas.so.0", "libopenblas.so", NULL};
#define ROW(function) LIBRARY_ROW(CpuBlas, function)
    static const LibraryFunction functions[] = {OPENBLAS_FUNCTIONS(ROW)};
    *blas = NEW(arena, CpuBlas);
    Status status = library_load(paths, functions, COUNT_OF(functions), *blas, error);
    if (status)
        error_prefix(error,
                     "matrix products on the CPU need OpenBLAS (apt install libopenblas0): ");
    return status;
}

/* OpenBLAS's own threads would spin against ours, so it gets one. That setting belongs to the
 * whole process: it is put back when no session is multiplying. */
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

typedef struct {
    const CpuBlas *blas;
    const Multiplication *product;
    int tasks;
    int64_t strips; /* into which each matrix of the batch is cut, across its longer side */
} Job;

static void multiply_strip(const Job *job, int64_t matrix, int64_t strip) {
    const Multiplication *whole = job->product;
    const Factor *a = &whole->a, *b = &whole->b;
    int64_t m = whole->m, n = whole->n, row = 0, column = 0;
    int64_t *length = m > n ? &m : &n, *start = m > n ? &row : &column;
    int64_t share = ((*length - 1) / job->strips / STRIP + 1) * STRIP;
    *start = strip * share;
    *length = *length - *start < share ? *length - *start : share;
    if (*length <= 0)
        return;

    int64_t width = dtype_bytes(whole->dtype);
    const char *left =
        a->address + width * (matrix * a->batch_stride + row * (a->transposed ? 1 : a->leading));
    const char *right =
        b->address + width * (matrix * b->batch_stride + column * (b->transposed ? b->leading : 1));
    char *result = whole->result + width * ((matrix * whole->m + row) * whole->n + column);
    int left_form = a->transposed ? TRANSPOSED : AS_STORED;
    int right_form = b->transposed ? TRANSPOSED : AS_STORED;
    if (whole->dtype == DT_F32)
        job->blas->cblas_sgemm(ROW_MAJOR, left_form, right_form, (int)m, (int)n, (int)whole->k, 1,
                               left, (int)a->leading, right, (int)b->leading, 0, result,
                               (int)whole->n);
    else
        job->blas->cblas_dgemm(ROW_MAJOR, left_form, right_form, (int)m, (int)n, (int)whole->k, 1,
                               left, (int)a->leading, right, (int)b->leading, 0, result,
                               (int)whole->n);
}

static void multiply_share(const void *context, int task, int thread) {
    (void)thread;
    const Job *job = context;
    int64_t total = job->product->batch * job->strips;
    for (int64_t i = total * task / job->tasks; i < total * (task + 1) / job->tasks; i++)
        multiply_strip(job, i / job->strips, i % job->strips);
}

void cpu_blas_multiply(const CpuBlas *blas, Pool *pool, const Multiplication *product) {
    double work = (double)product->batch * (double)product->m * (double)product->n *
                  (double)product->k / TASK_WORK;
    int tasks = pool_size(pool) < MOST_TASKS ? pool_size(pool) : MOST_TASKS;
    if (work < tasks)
        tasks = work < 1 ? 1 : (int)work;
    Job job = {blas, product, tasks, product->batch < tasks ? tasks : 1};
    borrow_thread_setting(blas, 1);
    pool_run(pool, multiply_share, &job, tasks);
    borrow_thread_setting(blas, -1);
}
