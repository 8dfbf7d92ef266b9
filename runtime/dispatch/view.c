/* A view is one tensor's strides, and a layout (codegen/ir/tensor_layout.h) is a pattern that many
 * views fit. Kernels are compiled for the layout of an example:
 *
 *     example   shape [4, 8], strides [10, 1]    axis 1 is dense, and axis 0 is padded
 *     a run     shape [2, 3], strides [7, 1]     fits, with the padding's symbol at 7 - 3 = 4
 *     a run     shape [2, 3], strides [1, 2]     does not fit, so it is copied to strides [3, 1]
 */
#include "runtime/dispatch/view.h"

#include <stdlib.h>

enum { WIDEST_UNIT = 16 };

bool view_is_empty(const TensorView *view) {
    for (int axis = 0; axis < view->rank; axis++)
        if (!view->shape[axis])
            return true;
    return false;
}

bool view_find_extent(const TensorView *view, Extent *extent) {
    int64_t width = dtype_bytes(view->dtype), bytes = width, below = 0, above = 0;
    if (!width || view->rank < 0 || view->rank > MAX_RANK)
        return false;
    for (int axis = 0; axis < view->rank; axis++)
        if (view->shape[axis] < 0 || __builtin_mul_overflow(bytes, view->shape[axis], &bytes))
            return false;
    for (int axis = 0; bytes && axis < view->rank; axis++) {
        int64_t reach, *side = view->strides[axis] < 0 ? &below : &above;
        if (__builtin_mul_overflow(view->shape[axis] - 1, view->strides[axis], &reach) ||
            __builtin_mul_overflow(reach, width, &reach) ||
            __builtin_add_overflow(*side, reach, side))
            return false;
    }
    uintptr_t data = (uintptr_t)view->data;
    *extent = (Extent){data + (uintptr_t)below, bytes ? data + (uintptr_t)above + width : data};
    return below > INT64_MIN / 4 && above < INT64_MAX / 4;
}

/* The axes with more than one element, by the size of their strides, from the largest down. Returns
 * how many there are. */
static int sort_axes(const TensorView *view, bool with_broadcast, int axes[MAX_RANK]) {
    int count = 0;
    for (int axis = 0; axis < view->rank; axis++) {
        if (view->shape[axis] < 2 || !(with_broadcast || view->strides[axis]))
            continue;
        int place = count++;
        for (; place && llabs(view->strides[axes[place - 1]]) < llabs(view->strides[axis]); place--)
            axes[place] = axes[place - 1];
        axes[place] = axis;
    }
    return count;
}

bool view_overlaps_itself(const TensorView *view) {
    int axes[MAX_RANK];
    int64_t reach = 0;
    for (int i = view_is_empty(view) ? 0 : sort_axes(view, true, axes); i--;) {
        int64_t stride = llabs(view->strides[axes[i]]);
        if (stride <= reach)
            return true;
        reach += stride * (view->shape[axes[i]] - 1);
    }
    return false;
}

/* ---- Layouts ------------------------------------------------------------------------------ */

TensorLayout layout_dense(void) {
    TensorLayout layout = {0};
    for (int axis = 0; axis < MAX_RANK; axis++)
        layout.order[axis] = axis;
    return layout;
}

/* The stride of an axis of one element says nothing, nor does 0 say where an axis lies. Such axes
 * keep their places, and the others are sorted into the places that are left. */
TensorLayout layout_of_view(const TensorView *view) {
    TensorLayout layout = layout_dense();
    if (view_is_empty(view))
        return layout;
    int sorted[MAX_RANK], left = sort_axes(view, false, sorted);
    int64_t dense = 1;
    for (int place = view->rank - 1; place >= 0; place--) {
        if (view->shape[place] == 1)
            continue;
        if (!view->strides[place]) {
            layout.kinds[place] = STRIDE_ZERO;
            continue;
        }
        int axis = layout.order[place] = sorted[--left];
        int64_t stride = view->strides[axis];
        if (stride < 0)
            return layout_dense();
        layout.kinds[axis] = stride == dense  ? STRIDE_DENSE
                             : stride > dense ? STRIDE_PADDED
                                              : STRIDE_ANY;
        dense = stride * view->shape[axis];
    }
    return layout;
}

bool layout_fits(const TensorLayout *layout, const TensorView *view, int64_t symbols[MAX_RANK]) {
    int64_t dense = 1;
    bool has_elements = !view_is_empty(view);
    for (int place = view->rank - 1; place >= 0; place--) {
        int axis = layout->order[place];
        StrideKind kind = layout->kinds[axis];
        int64_t stride = view->strides[axis], least = kind == STRIDE_ANY ? 0 : dense;
        symbols[axis] = 0;
        if (kind == STRIDE_ZERO || !has_elements)
            continue;
        bool is_allowed = kind == STRIDE_DENSE ? stride == dense : stride >= least;
        if (!is_allowed && view->shape[axis] > 1)
            return false;
        stride = is_allowed ? stride : dense;
        symbols[axis] = stride - least;
        if (__builtin_mul_overflow(stride, view->shape[axis], &dense))
            return false;
    }
    return true;
}

int layout_find_lost_broadcast(const TensorLayout *layout, const TensorView *view) {
    for (int axis = 0; axis < view->rank; axis++)
        if (layout->kinds[axis] == STRIDE_ZERO && view->shape[axis] > 1 && view->strides[axis] &&
            !view_is_empty(view))
            return axis;
    return -1;
}

/* As in PyTorch, an empty tensor has the strides that it would have with one element. */
TensorView layout_pack(const TensorLayout *layout, const TensorView *view, void *data) {
    TensorView packed = *view;
    packed.data = data;
    uint64_t dense = 1; /* which can wrap only if the tensor is empty */
    for (int place = view->rank - 1; place >= 0; place--) {
        int axis = layout->order[place];
        packed.strides[axis] = layout->kinds[axis] == STRIDE_ZERO ? 0 : (int64_t)dense;
        if (packed.strides[axis] && view->shape[axis])
            dense *= (uint64_t)view->shape[axis];
    }
    return packed;
}

TensorView layout_stored_part(const TensorLayout *layout, const TensorView *view) {
    TensorView stored = *view;
    for (int axis = 0; axis < view->rank; axis++)
        if (layout->kinds[axis] == STRIDE_ZERO)
            stored.shape[axis] = 1;
    return stored;
}

/* ---- Copies ------------------------------------------------------------------------------- */

/* Adds an inner axis, or merges it into the one before if the two are one run on both sides. */
static void add_axis(StridedCopy *copy, struct CopiedAxis inner) {
    struct CopiedAxis *outer = &copy->axes[copy->rank ? copy->rank - 1 : 0];
    if (copy->rank && outer->to_stride == inner.size * inner.to_stride &&
        outer->from_stride == inner.size * inner.from_stride)
        *outer = (struct CopiedAxis){outer->size * inner.size, inner.to_stride, inner.from_stride};
    else
        copy->axes[copy->rank++] = inner;
}

/* From bytes to the widest unit that divides the innermost run, both addresses and every stride. */
static void widen_unit(StridedCopy *copy) {
    struct CopiedAxis *run = &copy->axes[copy->rank - 1];
    uint64_t bits = (uintptr_t)copy->to | (uintptr_t)copy->from | (uint64_t)run->size | WIDEST_UNIT;
    for (const struct CopiedAxis *axis = copy->axes; axis < run; axis++)
        bits |= (uint64_t)axis->to_stride | (uint64_t)axis->from_stride;
    copy->unit_bytes = (int64_t)(bits & -bits);
    run->size /= copy->unit_bytes;
    for (struct CopiedAxis *axis = copy->axes; axis < run; axis++) {
        axis->to_stride /= copy->unit_bytes;
        axis->from_stride /= copy->unit_bytes;
    }
    copy->rank -= copy->rank > 1 && run->size == 1;
}

/* An element's bytes count as one more axis, so that any dtype and alignment take the same path. An
 * axis along which `to` is broadcast is written once. */
Status view_copy(Backend *backend, const TensorView *to, const TensorView *from, const char *fault,
                 Error *error) {
    if (view_is_empty(to))
        return DTYPEC_OK;
    StridedCopy copy = {to->data, from->data, fault};
    int64_t width = dtype_bytes(to->dtype);
    int axes[MAX_RANK], count = sort_axes(to, false, axes);
    for (int i = 0; i < count; i++)
        add_axis(&copy, (struct CopiedAxis){to->shape[axes[i]], to->strides[axes[i]] * width,
                                            from->strides[axes[i]] * width});
    add_axis(&copy, (struct CopiedAxis){width, 1, 1});
    if (copy.rank == 1 && !fault)
        return backend->copy(backend, WITHIN_DEVICE, copy.to, copy.from, (size_t)copy.axes->size,
                             error);
    widen_unit(&copy);
    return backend->copy_strided(backend, &copy, error);
}
