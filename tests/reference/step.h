/* Running one node, and the vocabulary that the ops share. They run under a guard, and bail. */
#ifndef TESTS_REFERENCE_STEP_H
#define TESTS_REFERENCE_STEP_H

#include "graph/graph.h"
#include "tests/support/tensors.h"

typedef struct {
    Arena *scratch;
    const Node *node;
    const Attributes *attributes;
    const Tensor *const *operands;
    const Tensor *result; /* zeroed, and of its final type */
    const int64_t *symbols;
    uint64_t random_key;
    int result_index; /* an op with several results is run once for each */
} Step;

typedef void Kernel(const Step *step);

/* elementwise.c */
Kernel run_map, run_prelu, run_glu, run_cast, run_bitcast, run_clamp, run_masked_fill, run_in_place;
/* sources.c */
Kernel run_full, run_constant, run_size, run_arange, run_randn, run_rand, run_dropout;
/* reductions.c */
Kernel run_reduction, run_statistic, run_argmax, run_cumsum, run_topk, run_sort, run_median,
    run_instance_norm, run_softmax, run_row_norm, run_group_norm, run_batch_norm, run_cross_entropy,
    run_pointwise_loss;
/* contractions.c */
Kernel run_linear, run_matmul, run_conv, run_conv_transpose, run_conv_weight_gradient, run_pool,
    run_attention;
/* resampling.c */
Kernel run_interpolate, run_adaptive_pool;
/* counting.c */
Kernel run_histc, run_bincount;
/* layout.c */
Kernel run_reshape, run_expand, run_permute, run_slice, run_concat, run_pad;
/* indexing.c */
Kernel run_index_select, run_gather, run_scatter, run_index_add, run_index_put, run_update_slice;

/* Fails the run with DTYPEC_BAD_INPUT. The op's name goes in front. */
_Noreturn void step_fail(const Step *step, const char *format, ...) PRINTF_LIKE(2, 3);

const Tensor *step_operand(const Step *step, int index); /* NULL if it is absent */
int64_t step_size(const Step *step, const Size *size);

/* ---- Positions ---------------------------------------------------------------------------- */

typedef struct {
    int rank;
    int64_t at[MAX_RANK];
} Position;

Position position_of(const Tensor *tensor, int64_t index);

/* The row-major index of a position, which may have more axes than the tensor, and be broadcast. */
int64_t index_of(const Tensor *tensor, const Position *position);

/* A tensor as `outer * inner` lines of `length` elements each, along one axis. */
typedef struct {
    int64_t outer, length, inner;
} Lines;

Lines lines_along(const Tensor *tensor, int axis);
int64_t line_index(Lines lines, int64_t line, int64_t place);

void copy_element(const Tensor *to, int64_t to_index, const Tensor *from, int64_t from_index);
void copy_elements(const Tensor *to, const Tensor *from);

/* ---- Arithmetic in any dtype -------------------------------------------------------------- */

/* A value in the widest type of its kind. Sums and products work on both members, so that an op
 * need not ask which kind it has; the one that the kind does not use stays 0. */
typedef struct {
    double real;
    uint64_t bits; /* sign-extended */
} Wide;

Wide wide_load(const Tensor *tensor, int64_t index);
Wide *wide_load_all(Arena *arena, const Tensor *tensor);
Wide wide_add(Wide a, Wide b);
Wide wide_multiply(Wide a, Wide b);

/* For values of this dtype. NaN is less than nothing, and nothing is less than it. */
bool wide_less(DType dtype, Wide a, Wide b);

/* NaN wins, and `b` wins a tie. */
Wide wide_maximum(DType dtype, Wide a, Wide b);
Wide wide_minimum(DType dtype, Wide a, Wide b);

/* Converts a value that was worked out from operands of the dtype `from`. */
void wide_store(const Tensor *tensor, int64_t index, DType from, Wide value);

void store_real(const Tensor *tensor, int64_t index, double value);
void store_integer(const Tensor *tensor, int64_t index, int64_t value);

/* For pools: adds an element to a window's total, and stores the total of `count` elements. */
Wide pool_combine(const Step *step, Wide total, Wide value);
void pool_store(const Step *step, int64_t index, Wide total, int64_t count);

#endif
