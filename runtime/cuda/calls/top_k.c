/* Chooses among the three top-k kernels: for a small k in short rows, a selection in long rows, or
 * a sort for a large k. */
#include <inttypes.h>
#include <math.h>

#include "runtime/cuda/calls/rows.h"

extern const char kernels_top_k_entry[], kernels_top_k_short[], kernels_top_k_select[],
    kernels_top_k_sort[];

enum {
    MAX_IN_REGISTERS = 16,
    SHORT_ROW_BYTES = 8192,
    STAGED_BYTES = 24576, /* as in kernels/top_k_short.cu */
    TILE_BYTES = 16384,   /* as in kernels/top_k_entry.cuh */
    PART_TILES = 4,       /* at least, so that selecting is a small share of a block's work */
};

/* The kernels' parameters point into this. */
typedef struct {
    char *x, *places, *values;
    int64_t rows;
    uint32_t length, k;
    DType dtype;
    int entry_bytes;
    int64_t tile; /* in entries */
} TopK;

static void start_template(RowTemplate *instance, const char *source, DType dtype) {
    int bytes = dtype_bytes(dtype);
    uint64_t largest = 0;
    if (dtype_is_float(dtype))
        dtype_store_real(dtype, &largest, INFINITY);
    if (isnan(dtype_load_real(dtype, &largest))) /* the dtype has no infinity */
        dtype_store_real(dtype, &largest, dtype_traits(dtype)->highest);
    row_template_start(instance, source);
    row_template_set(instance,
                     "#define BYTES %d\ntypedef u%d Bits;\ntypedef u%d Key;\n"
                     "constexpr bool IS_FLOAT = %d, IS_SIGNED = %d;\n"
                     "constexpr Key LARGEST = %#" PRIx64 ";\n%s",
                     bytes, 8 * bytes, bytes == 8 ? 64 : 32, dtype_is_float(dtype),
                     dtype_traits(dtype)->kind == KIND_SIGNED, largest, kernels_top_k_entry);
}

/* Small teams do the least work. They grow if a block's rows would not fit, or rows are few. */
static Status rank_short_rows(Cuda *cuda, TopK *top_k, Error *error) {
    int best = 1 << bits_for(top_k->k), team = 1;
    int64_t fitting = STAGED_BYTES / (top_k->length * dtype_bytes(top_k->dtype));
    while (team < 32 &&
           (ROW_THREADS / team > fitting || (top_k->rows * team < busy_blocks(cuda) * ROW_THREADS &&
                                             (uint32_t)(team * best) < top_k->length)))
        team *= 2;
    int teams = (int)smaller(ROW_THREADS / team, fitting);

    RowTemplate instance;
    start_template(&instance, kernels_top_k_short, top_k->dtype);
    row_template_set(&instance, "constexpr u32 BEST = %d;\n", best);
    void *parameters[] = {&top_k->x,    &top_k->places, &top_k->values,
                          &top_k->rows, &top_k->length, &top_k->k};
    CudaLaunch launch = {{divide_up(top_k->rows, teams)}, {team, teams}};
    return row_launch_as(cuda, &instance, "rank_short_rows", launch, parameters, error);
}

static Status select_best(Cuda *cuda, TopK *top_k, char *origins, uint32_t parts, Error *error) {
    RowTemplate instance;
    start_template(&instance, kernels_top_k_select, top_k->dtype);
    const char *name = dtype_name(top_k->dtype);
    if (!dtype_is_float(top_k->dtype))
        row_template_set(&instance, "#define real_of\n");
    else if (dtype_bytes(top_k->dtype) < 4)
        row_template_set(&instance, "#define real_of f32_from_%s\n", name);
    else
        row_template_set(&instance, "#define real_of %s_from_bits\n", name);
    int64_t length = top_k->length;
    uint32_t width = 1U << bits_for(top_k->k + top_k->k / 4 + 4);
    void *parameters[] = {&top_k->x, &origins, &top_k->places, &top_k->values,
                          &length,   &parts,   &top_k->k,      &width};
    return row_launch(cuda, &instance, "select_best", top_k->rows * parts, parameters, error);
}

/* One block merges the results of all of a row's parts, so together they should not be much longer
 * than one part. */
static Status select_from_long_rows(Cuda *cuda, TopK *top_k, Error *error) {
    int64_t parts =
        smaller(busy_blocks(cuda) / top_k->rows, top_k->length / (PART_TILES * top_k->tile));
    parts = smaller(parts, (int64_t)sqrt((double)top_k->length / top_k->k));
    if (parts < 2)
        return select_best(cuda, top_k, NULL, 1, error);

    int64_t kept = top_k->rows * parts * top_k->k;
    size_t bytes = 0;
    take_room(&bytes, kept * (int64_t)sizeof(int64_t));
    size_t values = take_room(&bytes, kept * dtype_bytes(top_k->dtype));
    TopK first = *top_k, second = *top_k;
    TRY(cuda_workspace(cuda, bytes, &first.places, error));
    second.x = first.values = first.places + values;
    second.length = (uint32_t)parts * top_k->k;
    TRY(select_best(cuda, &first, NULL, (uint32_t)parts, error));
    return select_best(cuda, &second, first.places, 1, error);
}

static Status sort_rows(Cuda *cuda, TopK *top_k, Error *error) {
    RowTemplate instance;
    start_template(&instance, kernels_top_k_sort, top_k->dtype);
    int64_t length = top_k->length, rows = top_k->rows;
    uint32_t width = 1U << bits_for(smaller(length, top_k->tile));
    char *from = NULL, *to = NULL;
    if (length > width) {
        size_t bytes = 0;
        take_room(&bytes, rows * length * top_k->entry_bytes);
        TRY(cuda_workspace(cuda, 2 * bytes, &from, error));
        to = from + bytes;
    }
    void *sorting[] = {&top_k->x, &from,          &top_k->places, &top_k->values,
                       &rows,     &top_k->length, &top_k->k,      &width};
    int64_t blocks = divide_up(rows, top_k->tile / width) * divide_up(length, width);
    TRY(row_launch(cuda, &instance, "sort_tiles", blocks, sorting, error));

    for (; width < length; width *= 2) {
        uint32_t pairs = (uint32_t)divide_up(length, 2 * (int64_t)width);
        uint32_t tiles = (uint32_t)divide_up(smaller(2 * (int64_t)width, top_k->k), top_k->tile);
        char *runs = pairs > 1 ? to : NULL;
        void *merging[] = {&top_k->x,      &from,     &runs,  &top_k->places, &top_k->values,
                           &top_k->length, &top_k->k, &width, &pairs,         &tiles};
        TRY(row_launch(cuda, &instance, "merge_runs", rows * pairs * tiles, merging, error));
        to = from;
        from = runs;
    }
    return DTYPEC_OK;
}

Status cuda_top_k(Cuda *cuda, const BoundCall *bound, Error *error) {
    const Array *x = &bound->operands[0];
    int64_t length = x->sizes[1], k = bound->result.sizes[1];
    TRY(check_call_places(CALL_TOP_K, length, error));
    int entry_bytes = dtype_bytes(x->dtype) == 8 ? 16 : 8;
    TopK top_k = {x->address,  bound->result.address, bound->second.address,
                  x->sizes[0], (uint32_t)length,      (uint32_t)k,
                  x->dtype,    entry_bytes,           TILE_BYTES / entry_bytes};
    if (k <= MAX_IN_REGISTERS && length * dtype_bytes(x->dtype) <= SHORT_ROW_BYTES)
        return rank_short_rows(cuda, &top_k, error);
    if (k <= top_k.tile / 2 && length > larger(top_k.tile / 4, 2 * k))
        return select_from_long_rows(cuda, &top_k, error);
    return sort_rows(cuda, &top_k, error);
}
