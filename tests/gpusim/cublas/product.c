#include "cublas/product.h"

#include "driver/library.h"

#include <stdlib.h>

/* Each column of A is widened once and used for every column of B, so the large operand of a
 * product over a few tokens is streamed and never copied whole. */
struct workspace {
    double *column;
    double *right; /* op(B): n columns of k */
    double *sums;  /* n columns of m */
};

size_t element_size(cudaDataType type) {
    switch (type) {
    case CUDA_R_16F:
    case CUDA_R_16BF: return 2;
    case CUDA_R_32F: return 4;
    case CUDA_R_64F: return 8;
    default: return 0;
    }
}

static const struct float_format *format_of(cudaDataType type) {
    switch (type) {
    case CUDA_R_16F: return &format_f16;
    case CUDA_R_16BF: return &format_bf16;
    case CUDA_R_32F: return &format_f32;
    default: return &format_f64;
    }
}

static void *access_column(const struct matrix *matrix, size_t batch, size_t column, size_t length,
                           enum access access) {
    size_t size = element_size(matrix->type);
    uint64_t offset =
        batch * (uint64_t)matrix->batch_stride + column * (uint64_t)matrix->leading_dimension;
    return gpusim_call_access(matrix->name, matrix->address + offset * size, length * size, access);
}

static bool read_column(const struct matrix *matrix, size_t batch, size_t column, size_t length,
                        double *values) {
    const void *elements = access_column(matrix, batch, column, length, ACCESS_READ);
    if (!elements)
        return false;
    if (matrix->type == CUDA_R_64F)
        memcpy(values, elements, length * sizeof *values);
    else if (matrix->type == CUDA_R_32F)
        for (size_t i = 0; i < length; i++)
            values[i] = ((const float *)elements)[i];
    else if (matrix->type == CUDA_R_16BF)
        for (size_t i = 0; i < length; i++)
            values[i] = f32_from_bits((uint64_t)((const uint16_t *)elements)[i] << 16);
    else
        for (size_t i = 0; i < length; i++)
            values[i] = float_decode(&format_f16, ((const uint16_t *)elements)[i]);
    return true;
}

static bool read_right(const struct product *product, size_t batch, struct workspace *workspace) {
    size_t n = (size_t)product->n;
    size_t k = (size_t)product->k;
    if (product->b.operation == CUBLAS_OP_N) {
        for (size_t j = 0; j < n; j++)
            if (!read_column(&product->b, batch, j, k, workspace->right + j * k))
                return false;
        return true;
    }
    for (size_t i = 0; i < k; i++) {
        if (!read_column(&product->b, batch, i, n, workspace->column))
            return false;
        for (size_t j = 0; j < n; j++)
            workspace->right[j * k + i] = workspace->column[j];
    }
    return true;
}

/* Several partial sums, so that the additions do not wait for each other. */
static double dot(const double *left, const double *right, size_t length) {
    enum { WAYS = 8 };
    double partial[WAYS] = {0};
    size_t i = 0;
    for (; i + WAYS <= length; i += WAYS)
        for (size_t way = 0; way < WAYS; way++)
            partial[way] += left[i + way] * right[i + way];
    double sum = 0;
    for (; i < length; i++)
        sum += left[i] * right[i];
    for (size_t way = 0; way < WAYS; way++)
        sum += partial[way];
    return sum;
}

static void add_multiple(double *restrict sums, const double *restrict values, double factor,
                         size_t length) {
    for (size_t i = 0; i < length; i++)
        sums[i] += values[i] * factor;
}

static bool accumulate(const struct product *product, size_t batch, struct workspace *workspace) {
    size_t m = (size_t)product->m;
    size_t k = (size_t)product->k;
    bool is_transposed = product->a.operation != CUBLAS_OP_N;
    for (size_t i = 0; i < (is_transposed ? m : k); i++) {
        if (!read_column(&product->a, batch, i, is_transposed ? k : m, workspace->column))
            return false;
        for (size_t j = 0; j < (size_t)product->n; j++) {
            if (is_transposed)
                workspace->sums[j * m + i] = dot(workspace->column, workspace->right + j * k, k);
            else
                add_multiple(workspace->sums + j * m, workspace->column,
                             workspace->right[j * k + i], m);
        }
    }
    return true;
}

/* With a beta of zero C is not read, so it need not have been written. */
static bool write_result(const struct product *product, size_t batch, struct workspace *workspace) {
    const struct matrix *c = &product->c;
    size_t m = (size_t)product->m;
    size_t size = element_size(c->type);
    for (size_t j = 0; j < (size_t)product->n; j++) {
        if (product->beta != 0 && !read_column(c, batch, j, m, workspace->column))
            return false;
        uint8_t *bytes = access_column(c, batch, j, m, ACCESS_WRITE);
        if (!bytes)
            return false;
        for (size_t i = 0; i < m; i++) {
            double value = product->alpha * workspace->sums[j * m + i];
            if (product->beta != 0)
                value += product->beta * workspace->column[i];
            uint64_t bits =
                float_encode(format_of(c->type), c->type == CUDA_R_64F ? value : (float)value,
                             ROUND_NEAREST_EVEN);
            memcpy(bytes + i * size, &bits, size);
        }
    }
    return true;
}

static bool run_batches(const struct product *product, struct workspace *workspace) {
    bool has_terms = product->k > 0 && product->alpha != 0;
    for (size_t batch = 0; batch < (size_t)product->batch_count; batch++) {
        memset(workspace->sums, 0, (size_t)product->m * (size_t)product->n * sizeof(double));
        if (has_terms &&
            !(read_right(product, batch, workspace) && accumulate(product, batch, workspace)))
            return false;
        if (!write_result(product, batch, workspace))
            return false;
    }
    return true;
}

cublasStatus_t product_run(const struct product *product) {
    size_t m = (size_t)product->m;
    size_t n = (size_t)product->n;
    size_t k = (size_t)product->k;
    if (m == 0 || n == 0)
        return CUBLAS_STATUS_SUCCESS;
    struct workspace workspace = {calloc(m + n + k, sizeof(double)),
                                  calloc(n * k + 1, sizeof(double)), calloc(m * n, sizeof(double))};
    cublasStatus_t status = CUBLAS_STATUS_ALLOC_FAILED;
    if (!workspace.column || !workspace.right || !workspace.sums)
        gpusim_call_fault("out of host memory");
    else
        status = run_batches(product, &workspace) ? CUBLAS_STATUS_SUCCESS
                                                  : CUBLAS_STATUS_EXECUTION_FAILED;
    free(workspace.column);
    free(workspace.right);
    free(workspace.sums);
    return status;
}
