/* The result is cut into tiles, which are divided among the threads. A thread takes a tile one
 * block of k at a time. It packs that block of the right operand, which then stays in L2 while the
 * tile's rows of the left operand go past it, six at a time. Meanwhile the micro-kernel prefetches
 * the next block, the next rows and what the epilogue will read, which hides their latency.
 *
 * For example, [256, 768] by [768, 3072] may be 12 tiles of 256 x 256, each in three blocks.
 *
 * A block's sums start from 0 and are added to the result at the end, which is more accurate than
 * one long sum. The blocks depend only on k, so the result does not depend on the tiles or the
 * number of threads. */
#include "runtime/cpu/gemm/blocked.h"

#include <math.h>
#include <string.h>

#include "base/integer.h"
#include "runtime/cpu/calls.h"
#include "runtime/cpu/epilogue.h"
#include "runtime/cpu/gemm/halves.h"

enum {
    MAX_TILE_ROWS = 768,
    MAX_TILE_COLUMNS = 1024,
    STRIP_ELEMENTS = 6144, /* of the result, that the epilogue gets at a time */
    TASK_WORK = 1 << 19,   /* multiplications that are worth a task */
    MAX_TASKS = 1 << 16,

    /* Bringing in a block of either operand costs about as much as so many more rows or columns. */
    PACKING_ROWS = 12,
    FETCHING_ROWS = 4,
    FETCHING_COLUMNS = 8,
};

/* ---- The depth ---------------------------------------------------------------------------- */

Depth depth_of(int64_t runs, int64_t run_length, DType left, int64_t max_words) {
    Depth depth = {left == DT_BF16, runs, run_length};
    depth.run_words = divide_up(run_length, 1 + depth.has_pairs);
    depth.pieces_per_run = divide_up(depth.run_words, max_words);
    depth.piece_words = depth.run_words;
    if (depth.pieces_per_run > 1) /* in whole cache lines */
        depth.piece_words =
            divide_up(depth.run_words, depth.pieces_per_run * MAX_LANES) * MAX_LANES;
    depth.runs_per_block = divide_up(runs, divide_up(runs, max_words / depth.piece_words));
    depth.blocks = divide_up(runs, depth.runs_per_block) * depth.pieces_per_run;
    return depth;
}

DepthBlock depth_block(const Depth *depth, int64_t index) {
    int64_t first_word = index % depth->pieces_per_run * depth->piece_words;
    int64_t per_word = 1 + depth->has_pairs;
    DepthBlock block = {.first_run = index / depth->pieces_per_run * depth->runs_per_block,
                        .first = first_word * per_word,
                        .words = smaller(depth->piece_words, depth->run_words - first_word)};
    block.runs = smaller(depth->runs_per_block, depth->runs - block.first_run);
    block.length = smaller(block.words * per_word, depth->run_length - block.first);
    block.words_before = block.first_run * depth->run_words + first_word;
    return block;
}

/* ---- The epilogue ------------------------------------------------------------------------- */

EpilogueStreams epilogue_streams(const BoundCall *bound) {
    EpilogueStreams streams = {0};
    const Launch *launch = bound->epilogue;
    for (int i = 0, count = 0; launch && i < launch->variant->arguments.count; i++) {
        const Argument *argument = &launch->variant->arguments.items[i];
        const char *address;
        memcpy(&address, &launch->arguments[i], sizeof address);
        if ((argument->kind == ARGUMENT_INPUT || argument->kind == ARGUMENT_OUTPUT) &&
            argument->value->buffer->bytes == bound->call->result.value->buffer->bytes &&
            address != bound->result.address && address != streams.addresses[0] &&
            count < COUNT_OF(streams.addresses))
            streams.addresses[count++] = address;
    }
    return streams;
}

void prefetch_for_epilogue(const BoundCall *bound, const EpilogueStreams *streams, int64_t row,
                           int64_t rows, int64_t column, int64_t columns, Lookahead *ahead) {
    for (int i = 0; i < COUNT_OF(streams->addresses) && streams->addresses[i]; i++) {
        int64_t bytes = dtype_bytes(bound->result.dtype);
        int64_t stride = bound->result.sizes[bound->call->kind == CALL_GEMM ? 3 : 1] * bytes;
        ahead[i] = lookahead_of(streams->addresses[i] + row * stride + column * bytes, rows,
                                columns * bytes, stride);
    }
}

/* ---- Tiles -------------------------------------------------------------------------------- */

typedef struct {
    const Cpu *cpu;
    const Microkernels *micro;
    const BlockedGemm *gemm;
    EpilogueStreams streams;
    int64_t tile_rows, tile_columns, tiles_down, tiles_across, tiles, tasks;

    char *scratch;
    size_t scratch_bytes; /* for each thread, which has these parts at these offsets: */
    size_t left_at, spare_at, bias_at, sums_at, panels_at;
} Job;

typedef struct {
    int64_t matrix, group, row, rows, column, columns;
} ResultTile;

static ResultTile tile_at(const Job *job, int64_t index) {
    const BlockedGemm *gemm = job->gemm;
    ResultTile tile = {.column = index % job->tiles_across * job->tile_columns};
    index /= job->tiles_across;
    tile.group = index % gemm->groups;
    index /= gemm->groups;
    tile.row = index % job->tiles_down * job->tile_rows;
    tile.matrix = index / job->tiles_down;
    tile.rows = smaller(job->tile_rows, gemm->m - tile.row);
    tile.columns = smaller(job->tile_columns, gemm->n - tile.column);
    return tile;
}

static int64_t block_words(const Depth *depth) {
    return depth->runs_per_block * depth->piece_words;
}

/* As in a weight's gradient. Its rows are then copied again for each tile across. */
static bool has_transposed_left(const BlockedGemm *gemm) {
    return gemm->bound->call->kind == CALL_GEMM && gemm_is_transposed(&gemm->bound->operands[0]);
}

/* A quarter of the cache holds the block, which leaves room for the next and for the rows. Half of
 * it does where that saves copying. */
static int64_t max_panels(const Job *job) {
    int64_t cache = job->cpu->calls->cache_bytes, width = job->micro->panel_columns;
    int64_t columns = cache / (has_transposed_left(job->gemm) ? 2 : 4) /
                      (block_words(&job->gemm->depth) * WORD_BYTES);
    return larger(smaller(columns, MAX_TILE_COLUMNS) / width, 1);
}

/* Partial sums that wait for another block should stay in cache, unless that costs more packing. */
static int64_t max_rows(const Job *job, int64_t columns) {
    if (!job->gemm->packed)
        return MAX_TILE_ROWS;
    int64_t rows = job->cpu->calls->cache_bytes / 4 / (columns * WORD_BYTES);
    return smaller(larger(rows, (int64_t)16 * MICRO_ROWS), MAX_TILE_ROWS);
}

/* The time that the slowest thread would take, with some to spare for one that is held up. */
static double cost_of_tiles(const Job *job, int64_t threads, int64_t rows, int64_t columns) {
    const BlockedGemm *gemm = job->gemm;
    int64_t tiles =
        gemm->matrices * gemm->groups * divide_up(gemm->m, rows) * divide_up(gemm->n, columns);
    double turns = (double)divide_up(tiles, threads) + (threads > 1 ? 0.25 : 0);
    return turns * (double)(rows + (gemm->packed ? FETCHING_ROWS : PACKING_ROWS)) *
           (double)(columns + FETCHING_COLUMNS);
}

static void choose_tiles(Job *job, int64_t threads) {
    const BlockedGemm *gemm = job->gemm;
    int64_t width = job->micro->panel_columns, panels = divide_up(gemm->n, width);
    int64_t widest = divide_up(panels, divide_up(panels, max_panels(job)));
    double least = INFINITY;
    job->tile_rows = MICRO_ROWS;
    job->tile_columns = width;
    for (int64_t across = widest; across > 0; across = across * 7 / 8) {
        int64_t columns = smaller(across * width, gemm->n);
        int64_t fewest = divide_up(gemm->m, max_rows(job, columns));
        for (int64_t down = fewest; down < fewest + 4 * threads; down += 1 + (down - fewest) / 8) {
            int64_t rows = divide_up(gemm->m, down * MICRO_ROWS) * MICRO_ROWS;
            double cost = cost_of_tiles(job, threads, rows, columns);
            if (cost < least) {
                least = cost;
                job->tile_rows = rows;
                job->tile_columns = across * width;
            }
        }
    }
    job->tiles_down = divide_up(gemm->m, job->tile_rows);
    job->tiles_across = divide_up(gemm->n, job->tile_columns);
    job->tiles = gemm->matrices * gemm->groups * job->tiles_down * job->tiles_across;
}

static size_t take_scratch(Job *job, int64_t bytes) {
    size_t offset = job->scratch_bytes;
    job->scratch_bytes += (size_t)(divide_up(bytes, CACHE_LINE) * CACHE_LINE);
    return offset;
}

static bool has_own_sums(const BlockedGemm *gemm) {
    return gemm->bound->result.dtype != DT_F32 && gemm->depth.blocks > 1;
}

static void lay_out_scratch(Job *job) {
    const BlockedGemm *gemm = job->gemm;
    int64_t words = block_words(&gemm->depth), row_bytes = job->tile_columns * WORD_BYTES;
    job->left_at =
        take_scratch(job, gemm->depth.runs_per_block * MAX_STRIP_ROWS * (int64_t)sizeof(char *));
    job->spare_at = take_scratch(job, MAX_STRIP_ROWS * words * WORD_BYTES + CACHE_LINE);
    job->bias_at = take_scratch(job, row_bytes);
    job->sums_at = take_scratch(job, has_own_sums(gemm) ? job->tile_rows * row_bytes : 0);
    job->panels_at = take_scratch(job, gemm->packed ? 0 : words * row_bytes);
}

/* ---- The right operand -------------------------------------------------------------------- */

MatrixOperand matrix_at(const BoundCall *bound, int operand, int64_t matrix, int64_t row,
                        int64_t column) {
    const Array *x = &bound->operands[operand];
    int64_t inner = bound->result.sizes[1];
    int64_t offset = row * x->strides[2] + column * x->strides[3];
    if (matrix)
        offset += matrix / inner * x->strides[0] + matrix % inner * x->strides[1];
    bool transposed = gemm_is_transposed(x);
    return (MatrixOperand){x->dtype, x->address + offset * dtype_bytes(x->dtype), 0,
                           x->strides[2 + transposed], transposed};
}

static const float *packed_block(const Job *job, const ResultTile *tile, const DepthBlock *block) {
    const BlockedGemm *gemm = job->gemm;
    int64_t words = tile->group * gemm->depth.runs * gemm->depth.run_words;
    return gemm->packed + (words + block->words_before) * in_whole_vectors(job->micro, gemm->n) +
           tile->column * block->runs * block->words;
}

static const float *find_panels(const Job *job, const ResultTile *tile, const DepthBlock *block,
                                char *scratch) {
    const BlockedGemm *gemm = job->gemm;
    if (gemm->packed)
        return packed_block(job, tile, block);
    float *panels = (float *)(scratch + job->panels_at);
    MatrixOperand b = matrix_at(gemm->bound, 1, tile->matrix, block->first, tile->column);
    job->micro->pack(panels, &b, block->length, tile->columns, gemm->depth.has_pairs);
    return panels;
}

/* The memory that find_panels will read for the block after this one. A thread's next tile is
 * usually the next in order. */
static Lookahead next_block(const Job *job, int64_t tile_index, int64_t block_index) {
    const BlockedGemm *gemm = job->gemm;
    bool is_last = block_index + 1 == gemm->depth.blocks;
    if (is_last && tile_index + 1 == job->tiles)
        return (Lookahead){0};
    ResultTile tile = tile_at(job, tile_index + is_last);
    DepthBlock block = depth_block(&gemm->depth, is_last ? 0 : block_index + 1);
    if (gemm->packed)
        return lookahead_of(packed_block(job, &tile, &block), 1,
                            block.runs * block.words * tile.columns * WORD_BYTES, 0);
    MatrixOperand b = matrix_at(gemm->bound, 1, tile.matrix, block.first, tile.column);
    int64_t bytes = dtype_bytes(b.dtype);
    return lookahead_of(b.address, b.transposed ? tile.columns : block.length,
                        (b.transposed ? block.length : tile.columns) * bytes, b.leading * bytes);
}

/* ---- Multiplying -------------------------------------------------------------------------- */

/* In the whole result, seen as a matrix. */
static int64_t first_row(const Job *job, const ResultTile *tile) {
    return tile->matrix * job->gemm->m + tile->row;
}

static int64_t first_column(const Job *job, const ResultTile *tile) {
    return tile->group * job->gemm->n + tile->column;
}

static const float *find_bias(const Job *job, const ResultTile *tile, char *scratch) {
    const Array *bias = &job->gemm->bound->operands[2];
    if (!bias->address)
        return NULL;
    if (bias->dtype == DT_F32)
        return (const float *)bias->address + first_column(job, tile);
    float *wide = (float *)(scratch + job->bias_at);
    widen_halves(bias->dtype, wide, (const uint16_t *)bias->address + first_column(job, tile),
                 tile->columns);
    return wide;
}

/* Sets where the tile's first rows get their addend from, and where their sums go. */
static void set_destination(const Job *job, const ResultTile *tile, int64_t block_index,
                            char *scratch, MicroTile *micro) {
    const BlockedGemm *gemm = job->gemm;
    const Array *result = &gemm->bound->result;
    int64_t stride = gemm->groups * gemm->n;
    char *place = result->address + (first_row(job, tile) * stride + first_column(job, tile)) *
                                        dtype_bytes(result->dtype);
    char *sums = has_own_sums(gemm) ? scratch + job->sums_at : place;
    int64_t sums_stride = has_own_sums(gemm) ? job->tile_columns : stride;
    bool is_last = block_index + 1 == gemm->depth.blocks;

    micro->addend = block_index ? (const float *)sums : find_bias(job, tile, scratch);
    micro->addend_stride = block_index ? sums_stride : 0;
    micro->result = is_last ? place : sums;
    micro->result_stride = is_last ? stride : sums_stride;
    micro->rounds = is_last && result->dtype != DT_F32;
}

/* A strip prefetches in the order of need: for its epilogue, for the next strip, and its share of
 * the next block. */
enum { FOR_EPILOGUE, FOR_NEXT_STRIP = 2, FOR_NEXT_BLOCK };

static void multiply_block(const Job *job, int64_t tile_index, int64_t block_index, char *scratch) {
    const BlockedGemm *gemm = job->gemm;
    ResultTile tile = tile_at(job, tile_index);
    DepthBlock block = depth_block(&gemm->depth, block_index);
    Prefetches prefetches = {.list[FOR_NEXT_BLOCK] = next_block(job, tile_index, block_index)};
    Lookahead *ahead = prefetches.list;
    const char **left = (const char **)(scratch + job->left_at);
    MicroTile micro = {.left = left,
                       .panels = find_panels(job, &tile, &block, scratch),
                       .columns = tile.columns,
                       .runs = block.runs,
                       .run_words = block.words,
                       .has_pairs = gemm->depth.has_pairs,
                       .prefetches = &prefetches};
    set_destination(job, &tile, block_index, scratch, &micro);
    bool is_last = block_index + 1 == gemm->depth.blocks;
    if (ahead[FOR_NEXT_BLOCK].span == (const char *)micro.panels)
        ahead[FOR_NEXT_BLOCK].lines = 0;
    int64_t top = first_row(job, &tile), column = first_column(job, &tile);
    int64_t strip =
        smaller(divide_up(STRIP_ELEMENTS, tile.columns * MICRO_ROWS) * MICRO_ROWS, MAX_STRIP_ROWS);
    if (has_transposed_left(gemm)) /* so that it reads whole cache lines */
        strip = MAX_STRIP_ROWS;

    for (int64_t row = 0; row < tile.rows; row += strip) {
        micro.rows = smaller(tile.rows - row, strip);
        LeftRows rows = {tile.matrix, tile.group, tile.row + row, micro.rows};
        ahead[FOR_NEXT_STRIP] = gemm->find_rows(gemm, &rows, &block, left, scratch + job->spare_at);
        if (is_last)
            prefetch_for_epilogue(gemm->bound, &job->streams, top + row, micro.rows, column,
                                  tile.columns, &ahead[FOR_EPILOGUE]);
        share_lookahead(&ahead[FOR_NEXT_BLOCK], micro.rows, tile.rows - row);
        pace_prefetches(job->micro, &micro);
        job->micro->multiply(&micro);

        if (is_last)
            cpu_run_epilogue(job->cpu, gemm->bound, top + row, top + row + micro.rows, column,
                             column + tile.columns);
        micro.result += micro.rows * micro.result_stride * (micro.rounds ? 2 : 4);
        if (micro.addend)
            micro.addend += micro.rows * micro.addend_stride;
    }
}

static void multiply_tiles(const void *context, int task, int thread) {
    const Job *job = context;
    char *scratch = job->scratch + (size_t)thread * job->scratch_bytes;
    int64_t end = job->tiles * (task + 1) / job->tasks;
    for (int64_t tile = job->tiles * task / job->tasks; tile < end; tile++)
        for (int64_t block = 0; block < job->gemm->depth.blocks; block++)
            multiply_block(job, tile, block, scratch);
}

Status blocked_gemm_run(Cpu *cpu, const BlockedGemm *gemm, Error *error) {
    Job job = {cpu, microkernels_for(cpu->isa), gemm, epilogue_streams(gemm->bound)};
    double work = (double)(gemm->matrices * gemm->m * gemm->groups * gemm->n) *
                  (double)(gemm->depth.runs * gemm->depth.run_length) / TASK_WORK;
    int64_t max_tasks = work < MAX_TASKS ? (int64_t)work + 1 : MAX_TASKS;
    choose_tiles(&job, smaller(pool_size(cpu->pool), max_tasks));
    job.tasks = smaller(job.tiles, max_tasks);
    lay_out_scratch(&job);
    TRY(cpu_scratch(cpu, job.scratch_bytes, &job.scratch, error));
    cpu_run(cpu, multiply_tiles, &job, (int)job.tasks);
    return DTYPEC_OK;
}
