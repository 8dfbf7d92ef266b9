/* Chooses the tiles for kernels/attention.cu, which has the algorithm, and launches it. */
#include "runtime/attention.h"
#include "base/integer.h"
#include "runtime/cuda/calls.h"
#include "runtime/cuda/template.h"

extern const char kernels_attention[], kernels_attention_tiles[], kernels_mask[];

enum {
    WARPS = 4,
    TILE_ROWS = 16,        /* as mma has them */
    WIDEST_ACCESS = 16,    /* in bytes */
    RESERVED_BYTES = 1024, /* of shared memory, that the driver takes for each block */
    FEW_QUERIES = 16,      /* up to which the keys may be split among blocks */
    MIN_SPLIT = 128,       /* keys that are worth a block */
    MAX_SPLITS = 128,      /* since one block merges them all */
    LONGEST = 1 << 30,     /* rows or keys, which the kernel counts in 32 bits */
};

typedef struct {
    int64_t batch, head, row;
} Strides;

/* The kernel's one parameter. */
typedef struct {
    const char *q, *k, *v;
    char *result, *parts, *finished;
    Strides q_by, k_by, v_by, result_by;
    MaskArguments mask;
    int32_t key_heads, rows, keys, splits;
    float scale;
} Arguments;

/* What a compilation depends on. It has no padding, and so can be a key. */
typedef struct {
    const char *source, *mask;
    DType query, key, result;
    int depth, value_depth, group, causal, additive, loads_biases;
    int alignment, stored_at_once, is_dependent;
    int row_warps, tiles, keys, splits;
} Variant;

/* ---- Tiles -------------------------------------------------------------------------------- */

static int padded(int depth) {
    return (int)larger(divide_up(depth, 16), 1) * 16;
}

static int block_rows(const Variant *variant) {
    return variant->row_warps * variant->tiles * TILE_ROWS;
}

static int part_bytes(const Variant *variant) {
    return (padded(variant->value_depth) + 8) * (int)sizeof(float);
}

/* The tiles of q, k and v, or afterwards the warps' parts. */
static int shared_bytes(const Variant *variant) {
    int q_row = padded(variant->depth) * dtype_bytes(variant->query) + 16;
    int k_and_v_rows =
        (padded(variant->depth) + padded(variant->value_depth)) * dtype_bytes(variant->key) + 32;
    int for_tiles = block_rows(variant) * q_row + variant->keys * k_and_v_rows;
    int for_parts = WARPS * TILE_ROWS * part_bytes(variant);
    return (int)larger(for_tiles, for_parts);
}

/* How many blocks a multiprocessor is to hold: fewer where they need many registers. */
static int resident_blocks(const Cuda *cuda, const Variant *variant) {
    int scores = variant->keys * variant->row_warps / WARPS / 2; /* of a lane, in each tile */
    int accumulators = variant->tiles * (padded(variant->value_depth) / 2 + scores) +
                       (variant->loads_biases ? scores : 0);
    int by_memory =
        (cuda->max_shared_bytes + RESERVED_BYTES) / (shared_bytes(variant) + RESERVED_BYTES);
    return (int)smaller(by_memory, accumulators <= 48 ? 4 : accumulators <= 72 ? 3 : 2);
}

static void choose_tiles(const Cuda *cuda, int64_t heads, int64_t rows, Variant *variant) {
    bool is_f32 = variant->query == DT_F32;
    variant->tiles = 1;
    variant->row_warps = rows <= TILE_ROWS ? 1 : WARPS;
    variant->keys = is_f32 || (variant->row_warps > 1 && variant->value_depth > 128) ? 32 : 64;
    if (variant->row_warps == 1)
        return;

    /* Two tiles for each warp halve the reads of shared memory, if that leaves enough blocks for
     * every multiprocessor. These are the largest that do not spill registers. */
    Variant tall = *variant, small = *variant;
    small.keys /= 2; /* where shared memory is short */
    tall.tiles = 2;
    tall.keys = tall.value_depth <= 64 && !tall.additive ? 64 : 32;
    bool fits = !is_f32 && !tall.loads_biases && tall.value_depth <= 128 &&
                tall.alignment == WIDEST_ACCESS && resident_blocks(cuda, &tall) >= 2;
    int64_t blocks = rows / block_rows(&tall);
    if (fits && !tall.splits && blocks >= 4 && heads * blocks / 2 >= cuda->multiprocessors)
        *variant = tall;
    else if (resident_blocks(cuda, variant) < smaller(resident_blocks(cuda, &small), 2))
        *variant = small;
}

/* How many blocks to split the keys among, so that all the blocks run at once and fill the GPU. */
static int32_t choose_splits(const Cuda *cuda, const Variant *variant, int64_t tiles,
                             int64_t keys) {
    int64_t room = (int64_t)cuda->multiprocessors * resident_blocks(cuda, variant) / tiles;
    int64_t most = smaller(smaller(room, MAX_SPLITS), keys / MIN_SPLIT);
    if (!variant->splits || most < 2 || tiles > CUDA_COUNTERS)
        return 1;
    int64_t steps = divide_up(keys, variant->keys);
    return (int32_t)divide_up(steps, divide_up(steps, most));
}

/* ---- Variants ----------------------------------------------------------------------------- */

/* The widest access that suits every row. */
static int alignment_of(const Array *x) {
    uint64_t bytes = (uint64_t)dtype_bytes(x->dtype);
    uint64_t bits = WIDEST_ACCESS | (uintptr_t)x->address | (uint64_t)x->sizes[AXIS_DEPTH] * bytes;
    for (int axis = 0; axis < AXIS_DEPTH; axis++)
        bits |= x->sizes[axis] > 1 ? (uint64_t)x->strides[axis] * bytes : 0;
    return (int)(bits & -bits);
}

static Variant choose_variant(const Cuda *cuda, const BoundCall *bound, int64_t rows) {
    const Attention *attention = bound->call->attributes;
    const Array *q = &bound->operands[ATTENTION_Q], *k = &bound->operands[ATTENTION_K],
                *v = &bound->operands[ATTENTION_V], *result = &bound->result;
    Variant variant = {.source = kernels_attention,
                       .mask = attention->cuda_mask,
                       .query = q->dtype,
                       .key = k->dtype,
                       .result = result->dtype,
                       .depth = (int)q->sizes[AXIS_DEPTH],
                       .value_depth = (int)v->sizes[AXIS_DEPTH],
                       .group = (int)attention_group(bound),
                       .causal = attention->causal,
                       .additive = attention->is_additive,
                       .loads_biases = attention->loads_biases,
                       .is_dependent = target_has(cuda->backend.target, FEATURE_DEPENDENT_LAUNCH),
                       .alignment =
                           (int)smaller(alignment_of(q), smaller(alignment_of(k), alignment_of(v))),
                       .stored_at_once = alignment_of(result) / dtype_bytes(result->dtype),
                       .splits = q->sizes[AXIS_LENGTH] <= FEW_QUERIES};
    choose_tiles(cuda, k->sizes[AXIS_BATCH] * k->sizes[AXIS_HEADS], rows, &variant);
    return variant;
}

static const char *element_type(DType dtype) {
    return dtype == DT_F32 ? "f32" : dtype == DT_F16 ? "struct F16" : "struct BF16";
}

static const char *print_settings(Arena *arena, const Cuda *cuda, const Variant *variant) {
    const char *mask = variant->mask;
    Text text = {arena};
    text_format(&text, "typedef %s Query;\ntypedef %s Key;\ntypedef %s Result;\n",
                element_type(variant->query), element_type(variant->key),
                element_type(variant->result));
    text_format(&text, "constexpr int DEPTH = %d, VALUE_DEPTH = %d, GROUP = %d;\n", variant->depth,
                variant->value_depth, variant->group);
    text_format(&text, "constexpr int ALIGNMENT = %d, STORED_AT_ONCE = %d;\n", variant->alignment,
                variant->stored_at_once);
    text_format(&text,
                "constexpr int ROW_WARPS = %d, TILES = %d, KEYS = %d, RESIDENT_BLOCKS = %d;\n",
                variant->row_warps, variant->tiles, variant->keys, resident_blocks(cuda, variant));
    text_format(&text, "constexpr bool CAUSAL = %d, MASKED = %d, ADDITIVE = %d;\n", variant->causal,
                mask != NULL, variant->additive);
    text_format(&text, "constexpr bool SPLITS = %d, DEPENDENT = %d;\n", variant->splits,
                variant->is_dependent);
    text_format(&text, "typedef i64 Index;\n%s\n%s", kernels_mask,
                mask ? mask : "#define mask_at(...) 0\n#define mask_over(...) range(1, 1)\n");
    text_put(&text, kernels_attention_tiles);
    return text.bytes;
}

const char *cuda_attention_program(const Cuda *cuda, Arena *arena, const BoundCall *bound) {
    int64_t rows = bound->operands[ATTENTION_Q].sizes[AXIS_LENGTH] * attention_group(bound);
    Variant variant = choose_variant(cuda, bound, rows);
    return cuda_template_program(arena, variant.source, print_settings(arena, cuda, &variant));
}

static Status find_kernel(Cuda *cuda, const Variant *variant, CUfunction *function, Error *error) {
    CUfunction *place = cuda_template_place(cuda, variant, sizeof *variant);
    *function = *place;
    if (*function)
        return DTYPEC_OK;
    const char *settings = print_settings(cuda->arena, cuda, variant);
    TRY(cuda_template(cuda, variant->source, settings, "attention", function, error));
    *place = *function;
    return DTYPEC_OK;
}

/* ---- The launch --------------------------------------------------------------------------- */

static Strides strides_of(const Array *x) {
    return (Strides){x->strides[AXIS_BATCH], x->strides[AXIS_HEADS], x->strides[AXIS_LENGTH]};
}

Status cuda_attention(Cuda *cuda, const BoundCall *bound, Error *error) {
    const Array *q = &bound->operands[ATTENTION_Q], *k = &bound->operands[ATTENTION_K],
                *v = &bound->operands[ATTENTION_V];
    int64_t rows = q->sizes[AXIS_LENGTH] * attention_group(bound);
    if (rows > LONGEST || k->sizes[AXIS_LENGTH] > LONGEST || q->sizes[AXIS_HEADS] > LONGEST)
        return FAIL(error, DTYPEC_UNSUPPORTED,
                    "attention on CUDA takes at most %d heads, queries "
                    "and keys",
                    LONGEST);

    Variant variant = choose_variant(cuda, bound, rows);
    CUfunction function;
    TRY(find_kernel(cuda, &variant, &function, error));

    Arguments arguments = {q->address,
                           k->address,
                           v->address,
                           bound->result.address,
                           .q_by = strides_of(q),
                           .k_by = strides_of(k),
                           .v_by = strides_of(v),
                           .result_by = strides_of(&bound->result),
                           .mask = attention_mask_arguments(bound),
                           .key_heads = (int32_t)k->sizes[AXIS_HEADS],
                           .rows = (int32_t)rows,
                           .keys = (int32_t)k->sizes[AXIS_LENGTH],
                           .scale = attention_scale(bound)};
    int64_t tiles =
        k->sizes[AXIS_BATCH] * k->sizes[AXIS_HEADS] * divide_up(rows, block_rows(&variant));
    arguments.splits = choose_splits(cuda, &variant, tiles, arguments.keys);
    CudaLaunch launch = {{tiles * arguments.splits},
                         {32 * WARPS},
                         (size_t)shared_bytes(&variant),
                         variant.is_dependent};
    if (arguments.splits > 1) {
        int64_t bytes = launch.grid[0] * block_rows(&variant) * part_bytes(&variant);
        TRY(cuda_workspace(cuda, (size_t)bytes, &arguments.parts, error));
        TRY(cuda_counters(cuda, &arguments.finished, error));
    }
    return cuda_launch(cuda, function, launch, (void *[]){&arguments}, error);
}
