/* Prefix sums. The flat tensor is cut into spans, one for each task.
 *
 * If there are many rows, a span is whole rows. Otherwise the spans are equal, wherever the rows
 * begin, and a first pass adds up the end of each span whose last row continues into the next.
 * Three rows on two threads are two spans, and only the first half of the second row is read twice.
 *
 * Eight elements are scanned at once: in f64 for an f32 result, as PyTorch does, and otherwise in
 * f32. The sum of everything before them is kept in f64, so a long row does not drift. */
#include "base/integer.h"
#include "codegen/ir/row_calls.h"
#include "runtime/cpu/calls.h"
#include "runtime/cpu/rows/lanes.h"

enum { TASK_ELEMENTS = 1 << 15, ROWS_PER_THREAD = 8, TASKS_PER_THREAD = 4 };

typedef union {
    double real;
    uint64_t integer;
} Total;

typedef struct {
    const Array *x, *result;
    int64_t x_bytes, result_bytes; /* of an element */
    int64_t length, count, span;
    Total *tails; /* by span: the sum of its part of its last row */
} Scan;

/* ---- A run within one row ----------------------------------------------------------------- */

static inline __m256 scan_lanes(__m256 x) {
    x = _mm256_add_ps(x, _mm256_castsi256_ps(_mm256_slli_si256(_mm256_castps_si256(x), 4)));
    x = _mm256_add_ps(x, _mm256_castsi256_ps(_mm256_slli_si256(_mm256_castps_si256(x), 8)));
    __m256 lasts = _mm256_permute_ps(x, 0xff);
    return _mm256_add_ps(x, _mm256_permute2f128_ps(lasts, lasts, 0x08));
}

static inline __m256d scan_doubles(__m128 floats) {
    __m256d x = _mm256_cvtps_pd(floats);
    x = _mm256_add_pd(x, _mm256_castsi256_pd(_mm256_slli_si256(_mm256_castpd_si256(x), 8)));
    __m256d lasts = _mm256_permute_pd(x, 0xf);
    return _mm256_add_pd(x, _mm256_permute2f128_pd(lasts, lasts, 0x08));
}

/* Returns the new total. */
SPECIALIZED double scan_vector(DType from, DType to, const char *x, char *result, int64_t count,
                               double total) {
    __m256 terms = load_some(from, x, count);
    if (to != DT_F32) {
        __m256 sums = scan_lanes(terms);
        store_some(to, result, _mm256_add_ps(sums, _mm256_set1_ps((float)total)), count);
        return total + sums[LANES - 1];
    }
    __m256d low = scan_doubles(_mm256_castps256_ps128(terms)), before = _mm256_set1_pd(total);
    __m256d high = scan_doubles(_mm256_extractf128_ps(terms, 1));
    high = _mm256_add_pd(high, _mm256_permute4x64_pd(low, 0xff));
    store_some(to, result,
               _mm256_set_m128(_mm256_cvtpd_ps(_mm256_add_pd(high, before)),
                               _mm256_cvtpd_ps(_mm256_add_pd(low, before))),
               count);
    return total + high[3];
}

/* The last vector may spill into what `room` there is after the run, which is written next. */
SPECIALIZED void scan_floats(DType from, DType to, const char *x, char *result, int64_t count,
                             int64_t room, double total) {
    int64_t i = 0;
    for (int64_t end = smaller(count, room - LANES + 1); i < end; i += LANES)
        total = scan_vector(from, to, x + i * lane_bytes(from), result + i * lane_bytes(to), LANES,
                            total);
    if (i < count)
        scan_vector(from, to, x + i * lane_bytes(from), result + i * lane_bytes(to), count - i,
                    total);
}

SPECIALIZED void scan_from(DType from, DType to, const char *x, char *result, int64_t count,
                           int64_t room, double total) {
    if (to == DT_F32)
        scan_floats(from, DT_F32, x, result, count, room, total);
    else
        scan_floats(from, from, x, result, count, room, total);
}

static void scan_run(const Scan *scan, int64_t first, int64_t count, int64_t room, Total total) {
    DType from = scan->x->dtype, to = scan->result->dtype;
    const char *x = scan->x->address + first * scan->x_bytes;
    char *result = scan->result->address + first * scan->result_bytes;
    if (is_f32_or_half(from)) {
        BY_DTYPE(scan_from, from, to, x, result, count, room, total.real);
    } else if (from == DT_F64) {
        for (int64_t i = 0; i < count; i++)
            ((double *)result)[i] = total.real += ((const double *)x)[i];
    } else {
        for (int64_t i = 0; i < count; i++)
            ((uint64_t *)result)[i] = total.integer += ((const uint64_t *)x)[i];
    }
}

SPECIALIZED double sum_floats(DType dtype, const char *x, int64_t count) {
    __m256d low = _mm256_setzero_pd(), high = low;
    for (int64_t i = 0; i < count; i += LANES) {
        __m256 terms = load_some(dtype, x + i * lane_bytes(dtype), count - i);
        low = _mm256_add_pd(low, _mm256_cvtps_pd(_mm256_castps256_ps128(terms)));
        high = _mm256_add_pd(high, _mm256_cvtps_pd(_mm256_extractf128_ps(terms, 1)));
    }
    low = _mm256_add_pd(low, high);
    return (low[0] + low[1]) + (low[2] + low[3]);
}

static Total sum_run(const Scan *scan, int64_t first, int64_t count) {
    DType dtype = scan->x->dtype;
    const char *x = scan->x->address + first * scan->x_bytes;
    Total total = {0};
    if (dtype == DT_F64) {
        for (int64_t i = 0; i < count; i++)
            total.real += ((const double *)x)[i];
    } else if (dtype_is_integer(dtype)) {
        for (int64_t i = 0; i < count; i++)
            total.integer += ((const uint64_t *)x)[i];
    } else {
        total.real = BY_DTYPE(sum_floats, dtype, x, count);
    }
    return total;
}

/* ---- Spans -------------------------------------------------------------------------------- */

static void sum_tail(const void *job, int task, int thread) {
    (void)thread;
    const Scan *scan = job;
    int64_t end = (task + 1) * scan->span, count = smaller(end % scan->length, scan->span);
    scan->tails[task] = sum_run(scan, end - count, count);
}

/* The sum of the elements before this span in the row that it starts in. */
static Total sum_before(const Scan *scan, int task) {
    Total total = {0};
    int64_t column = task * scan->span % scan->length;
    for (int64_t earlier = task - divide_up(column, scan->span); earlier < task; earlier++) {
        if (dtype_is_integer(scan->x->dtype))
            total.integer += scan->tails[earlier].integer;
        else
            total.real += scan->tails[earlier].real;
    }
    return total;
}

static void scan_span(const void *job, int task, int thread) {
    (void)thread;
    const Scan *scan = job;
    int64_t first = task * scan->span, end = smaller(first + scan->span, scan->count);
    int64_t row_end = first - first % scan->length + scan->length;
    for (Total total = sum_before(scan, task); first < end; total = (Total){0}) {
        scan_run(scan, first, smaller(row_end, end) - first, end - first, total);
        first = row_end;
        row_end += scan->length;
    }
}

Status cpu_scan(Cpu *cpu, const BoundCall *bound, Error *error) {
    int64_t rows = bound->result.sizes[0], length = bound->result.sizes[1];
    int64_t threads = pool_size(cpu->pool), worthwhile = rows * length / TASK_ELEMENTS + 1;
    Scan scan = {&bound->operands[0],
                 &bound->result,
                 dtype_bytes(bound->operands[0].dtype),
                 dtype_bytes(bound->result.dtype),
                 length,
                 rows * length};
    if (rows >= ROWS_PER_THREAD * threads || length < TASK_ELEMENTS)
        scan.span = divide_up(rows, smaller(worthwhile, TASKS_PER_THREAD * threads)) * length;
    else
        scan.span = divide_up(scan.count, smaller(worthwhile, threads));
    int tasks = (int)divide_up(scan.count, scan.span);
    if (scan.span % length) {
        char *tails;
        TRY(cpu_scratch(cpu, sizeof(Total), &tails, error));
        scan.tails = (Total *)tails;
        cpu_run(cpu, sum_tail, &scan, tasks - 1);
    }
    cpu_run(cpu, scan_span, &scan, tasks);
    return DTYPEC_OK;
}
