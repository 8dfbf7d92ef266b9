/* Arithmetic on the strides of a caller's tensor. */
#ifndef RUNTIME_DISPATCH_VIEW_H
#define RUNTIME_DISPATCH_VIEW_H

#include <dtypec/executable.h>

#include "codegen/ir/tensor_layout.h"
#include "runtime/backend.h"

typedef dtypec_view TensorView;

/* Addresses, from the first byte of a tensor to just past its last. Equal if it is empty. */
typedef struct {
    uintptr_t begin, end;
} Extent;

/* False if the dtype, the rank or a size is invalid, or the bytes overflow. Everything below takes
 * only views that have passed. */
bool view_find_extent(const TensorView *view, Extent *extent);

bool view_is_empty(const TensorView *view);

/* Whether two elements may have one address. It errs towards true, for interleaved axes. */
bool view_overlaps_itself(const TensorView *view);

/* Row-major. */
TensorLayout layout_dense(void);

/* The layout that the view has. The caller adds the symbols. A view with a negative stride has no
 * layout, and gets a dense one. */
TensorLayout layout_of_view(const TensorView *view);

/* Whether the view lies as the layout says. If so, `symbols` gets their values, by axis. */
bool layout_fits(const TensorLayout *layout, const TensorView *view, int64_t symbols[MAX_RANK]);

/* An axis that the layout broadcasts and the view does not, or -1. */
int layout_find_lost_broadcast(const TensorLayout *layout, const TensorView *view);

/* A tensor of the view's type that lies at `data` in this layout, with no padding. */
TensorView layout_pack(const TensorLayout *layout, const TensorView *view, void *data);

/* The view with size 1 along each axis that the layout broadcasts: the elements that are stored. */
TensorView layout_stored_part(const TensorLayout *layout, const TensorView *view);

/* Queues a copy between views of one type, which does nothing if `fault` records a failure. */
Status view_copy(Backend *backend, const TensorView *to, const TensorView *from, const char *fault,
                 Error *error);

#endif
