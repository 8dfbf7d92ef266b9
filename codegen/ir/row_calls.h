/* The operands and results of CALL_SCAN, CALL_TOP_K and CALL_SCATTER.
 *
 * CUDA takes every dtype. The CPU takes f16, bf16 and f32, and for a scan the 64-bit dtypes too. On
 * one device, the order of additions depends only on the sizes and the indices, so results are
 * deterministic. */
#ifndef CODEGEN_IR_ROW_CALLS_H
#define CODEGEN_IR_ROW_CALLS_H

#include "codegen/ir/call.h"

/* CALL_SCAN: the prefix sums along each row of a dense x[rows, length], in a result of that shape.
 * The result may have a wider dtype of the same kind, except for a 64-bit x on the CPU. Floats are
 * summed in at least f32, and each sum is rounded once.
 *
 * CALL_TOP_K: the indices of the k largest elements in each row of a dense x[rows, length], as an
 * i64 [rows, k], largest first. NaN counts as the largest, and ties go to the lower index. The
 * second result has the elements themselves, bit for bit. */

/* CALL_SCATTER: x[outer, extent, inner], with each element or slice of the source added to or
 * written over the one that its target names. Of two writes to one place, the later wins. Sums are
 * made in x's compute dtype and rounded once. The result has x's own shape, whatever its rank. */
enum {
    SCATTER_X,       /* dense; absent if it is all zeros */
    SCATTER_TARGETS, /* dense, and already checked: u32 on CUDA, and i64 on the CPU */
    SCATTER_SOURCE,
};

enum { SCATTER_OUTER, SCATTER_EXTENT, SCATTER_COUNT, SCATTER_INNER, SCATTER_SIZES };

typedef struct {
    bool adds;

    /* If set, the targets are [count], each below the extent, and the source is
     * [outer, count, inner], with stride 1 along its last axis. The CPU takes only these, to add.
     *
     * Otherwise `inner` is 1, and targets and source are [outer * count]. A target is a position
     * in the whole of x, and the nth `count` of them point into the nth `extent` of it. */
    bool by_slices;
} ScatterAttributes;

/* Positions are 32 bits wide. This bounds the length of a top-k's row and, on CUDA, the number of a
 * scatter's targets and the size of what they index. */
enum { MAX_CALL_PLACES = INT32_MAX };

/* For lowering, which then falls back on a generated kernel. */
static inline bool has_too_many_places(const Size *size) {
    return size_range(size).low > MAX_CALL_PLACES;
}

/* For a size that is known only at run time. */
static inline Status check_call_places(CallKind kind, int64_t count, Error *error) {
    if (count <= MAX_CALL_PLACES)
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_UNSUPPORTED, "a %s over 2^31 places or more needs DTYPEC_DISABLE=%s",
                call_name(kind), call_name(kind));
}

static inline bool is_f32_or_half(DType dtype) {
    return dtype == DT_F32 || dtype == DT_BF16 || dtype == DT_F16;
}

#endif
