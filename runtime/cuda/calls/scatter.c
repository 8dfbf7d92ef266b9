/* Scatters by slices and by elements. The two templates say how they work. */
#include "codegen/emit/print.h"
#include "runtime/cuda/calls/sort_targets.h"

extern const char kernels_scatter_slices[], kernels_scatter_elements[];

/* A scatter that only moves elements needs nothing but their size, so dtypes share its code. */
static void start_template(RowTemplate *instance, const char *source, const BoundCall *bound) {
    const ScatterAttributes *attributes = bound->call->attributes;
    DType dtype = bound->result.dtype;
    if (!attributes->adds)
        dtype = bits_dtype(dtype_bytes(dtype));
    row_template_start(instance, source);
    row_template_set(instance, "typedef %s Element;\n#define ADDS %d\n", type_text(dtype),
                     attributes->adds);
    row_template_set_sums(instance, dtype, dtype);
}

static int sum_bytes(const BoundCall *bound) {
    return dtype_bytes(compute_dtype(bound->result.dtype));
}

/* ---- Slices ------------------------------------------------------------------------------- */

/* These and the struct are as in kernels/scatter_slices.cu. */
enum { STRIP_DEPTH = 4, CHUNK_BITS = 5 };

typedef struct {
    const char *targets, *order, *source;
    int64_t outer_stride, slice_stride;
    char *partials;
    int64_t outer, length;
    uint32_t count, levels, lanes, strips;
} Slices;

/* The most bytes at a time in which every slice can be read and written. */
static int vector_bytes(const BoundCall *bound) {
    const Array *source = &bound->operands[SCATTER_SOURCE];
    int64_t elements = bound->sizes[SCATTER_INNER] | source->strides[0] | source->strides[1];
    uint64_t offsets = (uint64_t)elements * (uint64_t)dtype_bytes(source->dtype) | VECTOR_BYTES;
    offsets |= (uintptr_t)source->address | (uintptr_t)bound->operands[SCATTER_X].address;
    return 1 << __builtin_ctzll(offsets);
}

/* A team is as small as whole sectors allow, so that each lane has several loads in flight. */
static Slices plan_slices(const BoundCall *bound, int width) {
    const Array *source = &bound->operands[SCATTER_SOURCE];
    int64_t length = bound->sizes[SCATTER_INNER] / width;
    int64_t bytes = (int64_t)width * dtype_bytes(source->dtype), lanes = length;
    if (length * bytes % SECTOR_BYTES == 0)
        lanes = larger(divide_up(length, STRIP_DEPTH), SECTOR_BYTES / bytes);
    lanes = 1 << bits_for(smaller(lanes, 32));
    return (Slices){.source = source->address,
                    .outer_stride = source->strides[0] / width,
                    .slice_stride = source->strides[1] / width,
                    .outer = bound->sizes[SCATTER_OUTER],
                    .length = length,
                    .count = (uint32_t)bound->sizes[SCATTER_COUNT],
                    .lanes = (uint32_t)lanes,
                    .strips = (uint32_t)divide_up(length, lanes * STRIP_DEPTH)};
}

static int64_t blocks_for_slices(const Slices *slices, int64_t count) {
    return divide_up(slices->outer * count * slices->strips * slices->lanes, ROW_THREADS);
}

static Status scatter_slices(Cuda *cuda, BoundCall *bound, bool adds, Error *error) {
    TRY(check_call_places(
        CALL_SCATTER, larger(bound->sizes[SCATTER_EXTENT], bound->sizes[SCATTER_COUNT]), error));
    uint32_t extent = (uint32_t)bound->sizes[SCATTER_EXTENT];
    int width = vector_bytes(bound) / dtype_bytes(bound->result.dtype);
    Slices slices = plan_slices(bound, width);
    int64_t chunks = 0;
    for (uint32_t rest = slices.count >> CHUNK_BITS; adds && rest; rest >>= CHUNK_BITS) {
        slices.levels++;
        chunks += rest;
    }

    Sorting sorting = {bound->operands[SCATTER_TARGETS].address, slices.count,
                       .payload_bytes = sizeof(uint32_t), .groups = extent, .digit_bits = 8};
    sorting.spare_bytes =
        (size_t)(chunks * slices.outer * slices.length * width * sum_bytes(bound));
    Sorted sorted;
    TRY(sort_targets(cuda, &sorting, &sorted, error));
    slices.targets = sorted.targets;
    slices.order = sorted.payloads;
    slices.partials = sorted.spare;

    RowTemplate instance;
    start_template(&instance, kernels_scatter_slices, bound);
    row_template_set(&instance, "constexpr u32 WIDTH = %d;\n", width);
    for (uint32_t level = 1; level <= slices.levels; level++)
        TRY(row_launch(cuda, &instance, "sum_chunks",
                       blocks_for_slices(&slices, slices.count >> (level * CHUNK_BITS)),
                       (void *[]){&slices, &level}, error));
    void *parameters[] = {
        &slices, &sorted.starts, &bound->operands[SCATTER_X].address, &bound->result.address,
        &extent, &bound->fault};
    return row_launch(cuda, &instance, "write_slices", blocks_for_slices(&slices, extent),
                      parameters, error);
}

/* ---- Elements ----------------------------------------------------------------------------- */

enum {
    TABLE_BYTES = 4096, /* as in kernels/scatter_elements.cu, like the struct */
    SHORTEST_CHUNK = 2048,
    CHUNK_WINDOWS = 8, /* at least, so that a chunk's table is small beside its updates */
};

typedef struct {
    const char *targets, *source;
    int64_t stride;
    const char *starts;
    uint32_t per_window, count, window, chunk;
} Updates;

/* Where whole rows of x fit in a window, their updates lie in order already. Otherwise
 * `per_window` is left at 0, and they must be sorted. */
static Updates plan_updates(const Cuda *cuda, const BoundCall *bound, int64_t window) {
    const Array *source = &bound->operands[SCATTER_SOURCE];
    int64_t extent = bound->sizes[SCATTER_EXTENT], count = bound->sizes[SCATTER_COUNT];
    Updates updates = {bound->operands[SCATTER_TARGETS].address, source->address,
                       source->strides[0], .count = (uint32_t)source->sizes[0]};
    if (extent <= window && count) {
        int64_t rows = smaller(window / extent, divide_up(SHORTEST_CHUNK, count));
        window = rows * extent;
        updates.per_window = (uint32_t)(rows * count);
    }
    int64_t chunk = larger(CHUNK_WINDOWS * window, divide_up(updates.count, busy_blocks(cuda)));
    updates.chunk = (uint32_t)(divide_up(chunk, SHORTEST_CHUNK) * SHORTEST_CHUNK);
    updates.window = (uint32_t)window;
    return updates;
}

static Status sort_updates(Cuda *cuda, Updates *updates, int element_bytes, int64_t windows,
                           size_t spare_bytes, char **spare, Error *error) {
    Sorting sorting = {updates->targets,
                       updates->count,
                       updates->source,
                       updates->stride,
                       element_bytes,
                       .shift = (uint32_t)bits_for(updates->window),
                       .groups = (uint32_t)windows,
                       .digit_bits = 6,
                       .spare_bytes = spare_bytes};
    Sorted sorted;
    TRY(sort_targets(cuda, &sorting, &sorted, error));
    updates->targets = sorted.targets;
    updates->source = sorted.payloads;
    updates->stride = 1;
    updates->starts = sorted.starts;
    *spare = sorted.spare;
    return DTYPEC_OK;
}

static Status scatter_elements(Cuda *cuda, BoundCall *bound, bool adds, Error *error) {
    int64_t elements = bound->sizes[SCATTER_OUTER] * bound->sizes[SCATTER_EXTENT];
    TRY(check_call_places(CALL_SCATTER, larger(elements, bound->operands[SCATTER_SOURCE].sizes[0]),
                          error));
    int cell_bytes = (adds ? 1 : 2) * sum_bytes(bound);
    Updates updates = plan_updates(cuda, bound, TABLE_BYTES / cell_bytes);
    int64_t windows = divide_up(elements, updates.window), chunks = 0;
    if ((updates.per_window ? updates.per_window : updates.count) > updates.chunk)
        chunks = divide_up(updates.count, updates.chunk);

    char *partials = NULL;
    size_t bytes = (size_t)(chunks * divide_up(updates.window, 8) * 8 * cell_bytes);
    if (updates.per_window)
        TRY(cuda_workspace(cuda, bytes, &partials, error));
    else
        TRY(sort_updates(cuda, &updates, dtype_bytes(bound->result.dtype), windows, bytes,
                         &partials, error));

    RowTemplate instance;
    start_template(&instance, kernels_scatter_elements, bound);
    if (chunks)
        TRY(row_launch(cuda, &instance, "collect_chunks", chunks, (void *[]){&updates, &partials},
                       error));
    else
        partials = NULL;
    uint32_t size = (uint32_t)elements;
    void *parameters[] = {
        &updates, &partials,    &bound->operands[SCATTER_X].address, &bound->result.address,
        &size,    &bound->fault};
    return row_launch(cuda, &instance, "write_windows", windows, parameters, error);
}

Status cuda_scatter(Cuda *cuda, const BoundCall *bound, Error *error) {
    const ScatterAttributes *attributes = bound->call->attributes;
    BoundCall copy = *bound; /* for the kernels' parameters to point into */
    return (attributes->by_slices ? scatter_slices : scatter_elements)(cuda, &copy,
                                                                       attributes->adds, error);
}
