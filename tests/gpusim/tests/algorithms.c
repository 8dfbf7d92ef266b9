/* Shared memory, barriers, shuffles, votes and atomics, against plain loops on the host. */
#include "harness.h"

#include <math.h>

enum { COUNT = 256 };

static CUdeviceptr upload_integers(int *values) {
    for (size_t i = 0; i < COUNT; i++)
        values[i] = (int)(random_bits() % 2001) - 1000;
    return upload(values, COUNT * sizeof *values);
}

/* Small multiples of a quarter, whose sums and products are exact in any order. */
static CUdeviceptr upload_floats(float *values, size_t count) {
    for (size_t i = 0; i < count; i++)
        values[i] = (float)(random_bits() % 41) / 4 - 5;
    return upload(values, count * sizeof *values);
}

static void check_tiled_product(void) {
    enum { M = 13, N = 21, K = 19 };
    float a[M * K], b[K * N], c[M * N];
    CUdeviceptr operands[] = {upload_floats(a, COUNT_OF(a)), upload_floats(b, COUNT_OF(b)),
                              allocate(sizeof c)};
    void *arguments[] = {&operands[0], &operands[1], &operands[2], &(int){M}, &(int){N}, &(int){K}};
    SUCCEEDS(
        cuLaunchKernel(find_kernel("tiled_product"), 3, 2, 1, 8, 8, 1, 0, NULL, arguments, NULL));
    download(c, operands[2], sizeof c);
    float wanted[M * N] = {0};
    for (int i = 0; i < M * N; i++)
        for (int k = 0; k < K; k++)
            wanted[i] += a[i / N * K + k] * b[k * N + i % N];
    cr_assert_arr_eq(c, wanted, sizeof c);
}

static int compare_integers(const void *left, const void *right) {
    return *(const int *)left - *(const int *)right;
}

static void check_bitonic_sort(void) {
    int values[COUNT], found[COUNT];
    CUdeviceptr data = upload_integers(values);
    SUCCEEDS(launch("bitonic_sort", (struct shape){1, COUNT, sizeof values}, (void *[]){&data}));
    download(found, data, sizeof found);
    qsort(values, COUNT, sizeof *values, compare_integers);
    cr_assert_arr_eq(found, values, sizeof found);
}

static void check_prefix_sum(void) {
    int values[COUNT], found[COUNT];
    CUdeviceptr data = upload_integers(values);
    SUCCEEDS(LAUNCH("prefix_sum", 1, COUNT, &data));
    download(found, data, sizeof found);
    for (size_t i = 1; i < COUNT; i++)
        values[i] += values[i - 1];
    cr_assert_arr_eq(found, values, sizeof found);
}

static void check_softmax(void) {
    enum { ROWS = 13, COLUMNS = 32 };
    float values[ROWS * COLUMNS], found[ROWS * COLUMNS];
    CUdeviceptr in = upload_floats(values, COUNT_OF(values));
    CUdeviceptr out = allocate(sizeof found);
    SUCCEEDS(LAUNCH("softmax", 2, 64, &in, &out, &(unsigned){ROWS}));
    download(found, out, sizeof found);
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        double sum = 0;
        for (size_t column = 0; column < COLUMNS; column++)
            sum += exp((double)values[i - i % COLUMNS + column] - values[i]);
        cr_assert_float_eq(found[i] * sum, 1, 1e-6, "element %zu is %g, not %g", i, found[i],
                           1 / sum);
    }
}

static void check_keep_positive(void) {
    int values[COUNT], found[COUNT];
    CUdeviceptr in = upload_integers(values);
    size_t kept = 0;
    for (size_t i = 0; i < COUNT; i++)
        if (values[i] > 0)
            values[kept++] = values[i];
    CUdeviceptr out = allocate(kept * sizeof *found);
    SUCCEEDS(LAUNCH("keep_positive", 1, 32, &in, &out, &(unsigned){COUNT}));
    download(found, out, kept * sizeof *found);
    cr_assert_arr_eq(found, values, kept * sizeof *found);
}

static void check_summarize(void) {
    struct {
        unsigned histogram[16];
        int least, greatest, negatives, swapped_sum;
        float sum;
    } found, wanted = {0};
    int values[COUNT];
    CUdeviceptr in = upload_integers(values);
    CUdeviceptr out = allocate_zeros(sizeof found);
    SUCCEEDS(LAUNCH("summarize", 4, COUNT / 4, &in, &out));
    download(&found, out, sizeof found);
    for (size_t i = 0; i < COUNT; i++) {
        wanted.histogram[values[i] & 15]++;
        wanted.least = values[i] < wanted.least ? values[i] : wanted.least;
        wanted.greatest = values[i] > wanted.greatest ? values[i] : wanted.greatest;
        wanted.negatives += values[i] < 0;
        wanted.swapped_sum += values[i];
        wanted.sum += (float)values[i];
    }
    cr_assert_arr_eq(&found, &wanted, sizeof found);
}

static void check_convolve(void) {
    static const int weights[] = {1, -4, 6, -4, 1};
    struct {
        char tap_count;
        short offsets[5];
        long long bias;
    } filter = {5, {0, 1, 7, 30, 255}, -(1LL << 40)};
    int values[COUNT];
    long long found[COUNT], wanted[COUNT];
    CUdeviceptr in = upload_integers(values);
    CUdeviceptr out = allocate(sizeof found);
    SUCCEEDS(LAUNCH("convolve", 1, COUNT, &in, &out, &filter));
    download(found, out, sizeof found);
    for (int i = 0; i < COUNT; i++) {
        wanted[i] = filter.bias;
        for (int tap = 0; tap < filter.tap_count; tap++)
            wanted[i] += (long long)weights[tap] * values[(i + filter.offsets[tap]) % COUNT];
    }
    cr_assert_arr_eq(found, wanted, sizeof found);
}

TOOLCHAIN_TEST(algorithms, match_the_host) {
    load_kernels("algorithms.cu", toolchain);
    check_tiled_product();
    check_bitonic_sort();
    check_prefix_sum();
    check_softmax();
    check_keep_positive();
    check_summarize();
    check_convolve();
}
