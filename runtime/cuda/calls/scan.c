/* Cuts a scan into spans for kernels/scan.cu. */
#include "codegen/emit/print.h"
#include "runtime/cuda/calls/rows.h"

extern const char kernels_scan[];

enum {
    TILE_VECTORS = 4 * ROW_THREADS,
    SPAN_TILES = 8, /* in a span of short rows, so that its last, partial tile costs little */
    MAX_LEAD = 31,  /* elements that a span's first tile may have before it */
    LONGEST_SPAN = 1 << 30, /* a kernel counts its way along one in 32 bits */
};

typedef struct {
    int64_t group_length;
    uint32_t parts, part_length;
} Spans;

/* Rows in parts are read twice, so they are cut only if they would leave much of the GPU idle. */
static Spans choose_spans(const Cuda *cuda, int64_t rows, int64_t length, int64_t tile) {
    int64_t blocks = busy_blocks(cuda);
    bool are_few = 2 * rows < blocks && length > 4 * tile;
    if (are_few || length > LONGEST_SPAN) {
        int64_t part = divide_up(divide_up(length, divide_up(blocks, rows)), tile) * tile;
        part = smaller(part, LONGEST_SPAN) - (rows > 1 ? MAX_LEAD : 0);
        return (Spans){length, (uint32_t)divide_up(length, part), (uint32_t)part};
    }
    int64_t tiles = larger(smaller(rows * length / blocks / tile, SPAN_TILES), 1);
    int64_t span = larger((tiles * tile - MAX_LEAD) / length, 1) * length;
    return (Spans){span, 1, (uint32_t)span};
}

Status cuda_scan(Cuda *cuda, const BoundCall *bound, Error *error) {
    Array x = bound->operands[0], result = bound->result;
    int64_t length = x.sizes[1], count = x.sizes[0] * length;
    int bytes = dtype_bytes(x.dtype);
    int width = VECTOR_BYTES / (int)larger(bytes, dtype_bytes(result.dtype));
    while ((uintptr_t)x.address % (uintptr_t)(width * bytes))
        width /= 2;

    RowTemplate instance;
    row_template_start(&instance, kernels_scan);
    row_template_set_sums(&instance, x.dtype, result.dtype);
    row_template_set(&instance, "typedef %s In;\ntypedef %s Out;\ntypedef %s Carry;\n",
                     type_text(x.dtype), type_text(result.dtype),
                     dtype_is_float(x.dtype) ? "f64" : "Sum");
    row_template_set(&instance, "constexpr u32 WIDTH = %d;\n", width);

    Spans spans = choose_spans(cuda, x.sizes[0], length, (int64_t)width * TILE_VECTORS);
    int64_t blocks = divide_up(count, spans.group_length) * spans.parts;
    char *totals = NULL;
    if (spans.parts > 1) {
        TRY(cuda_workspace(cuda, (size_t)blocks * sizeof(double), &totals, error));
        void *parameters[] = {&x.address, &totals,      &count,
                              &length,    &spans.parts, &spans.part_length};
        TRY(row_launch(cuda, &instance, "sum_parts", blocks, parameters, error));
    }
    void *parameters[] = {&x.address, &result.address,     &totals,      &count,
                          &length,    &spans.group_length, &spans.parts, &spans.part_length};
    return row_launch(cuda, &instance, "scan", blocks, parameters, error);
}
