/* The GEMM micro-kernel. Six rows by one panel of sums stay in registers: 24 of AVX-512's 32, or 12
 * of AVX2's 16. For each word along k, it loads the panel's vectors, broadcasts the word of each
 * row, and multiplies every pair of them. */
#ifndef RUNTIME_CPU_MICRO_MULTIPLY_H
#define RUNTIME_CPU_MICRO_MULTIPLY_H

#include "runtime/cpu/micro/vector.h"

enum { SHORT_SUM = 64 }; /* in words */

typedef Vector Sums[MICRO_ROWS][PANEL_VECTORS];

/* What one instance of the micro-kernel is made for. */
typedef struct {
    int rows, vectors;
    bool has_pairs;
} MicroShape;

/* Two lines, into the L2 cache. */
SPECIALIZED void look_ahead(Prefetches *prefetches) {
    Lookahead *ahead = &prefetches->list[prefetches->current];
    __builtin_prefetch(ahead->span + ahead->offset, 0, 2);
    __builtin_prefetch(ahead->span + ahead->offset + CACHE_LINE, 0, 2);
    ahead->offset += (int64_t)2 * CACHE_LINE;
    if (ahead->offset >= ahead->span_bytes) {
        ahead->offset = 0;
        ahead->span += ahead->stride;
    }
    if ((ahead->lines -= 2) <= 0)
        next_lookahead(prefetches);
}

SPECIALIZED void add_word(Sums sums, const char *const *left, int64_t word, const float *panel,
                          MicroShape shape) {
    Vector right[PANEL_VECTORS];
    UNROLLED (i, shape.vectors)
        right[i] = load(panel + i * LANES);
    UNROLLED (row, shape.rows) {
        Vector factor = broadcast(left[row] + word * WORD_BYTES);
        UNROLLED (i, shape.vectors)
            sums[row][i] = multiply_words(factor, right[i], sums[row][i], shape.has_pairs);
    }
}

SPECIALIZED void add_runs(Sums sums, const MicroTile *tile, const char *const *rows,
                          MicroShape shape) {
    const float *panel = tile->panels;
    int64_t words = tile->run_words, width = (int64_t)shape.vectors * LANES, runs = tile->runs;
    do {
        const char *left[MICRO_ROWS];
        UNROLLED (row, shape.rows)
            left[row] = rows[row];
        rows += MICRO_ROWS;
        int64_t word = 0;
        do {
            int64_t end = words;
            if (tile->prefetches->current < LOOKAHEADS) {
                look_ahead(tile->prefetches);
                end = smaller(word + tile->prefetches->words_between, words);
            }
            do {
                add_word(sums, left, word, panel, shape);
                panel += width;
            } while (++word < end);
        } while (word < words);
    } while (--runs);
}

/* The general case: stores sums of any shape, which have been spilled to memory. */
__attribute__((noinline)) static void store_sums(const MicroTile *tile, int64_t first_row,
                                                 Sums sums) {
    for (int64_t row = first_row; row < smaller(first_row + MICRO_ROWS, tile->rows); row++) {
        for (int64_t i = 0; i < tile->columns; i += LANES) {
            Vector sum = sums[row - first_row][i / LANES];
            if (tile->addend)
                sum += load_some(tile->addend + row * tile->addend_stride + i, tile->columns - i);
            store_result(tile->result, row * tile->result_stride + i, sum, tile->columns - i,
                         tile->rounds);
        }
    }
}

/* Whole rows, straight from the registers. Only the last vector may be short. */
SPECIALIZED void store_rows(const MicroTile *tile, int64_t first_row, Sums sums, MicroShape shape) {
    int64_t last = shape.vectors - 1, count = tile->columns - last * LANES;
    if (tile->addend) {
        const float *addend = tile->addend + first_row * tile->addend_stride;
        UNROLLED (row, shape.rows) {
            UNROLLED (i, shape.vectors)
                sums[row][i] += load_some(addend + i * LANES, i < last ? LANES : count);
            addend += tile->addend_stride;
        }
    }
    int64_t stride = tile->result_stride;
    char *result = tile->result;
    bool rounds = shape.has_pairs && tile->rounds;
    UNROLLED (row, shape.rows)
        UNROLLED (i, shape.vectors)
            store_result(result, (first_row + row) * stride + i * LANES, sums[row][i],
                         i < last ? LANES : count, rounds);
}

/* The result's cache lines are fetched while its sums are computed. Short sums leave no time for
 * that, so they fetch the lines of the rows after the tile's. */
SPECIALIZED void prefetch_result(const MicroTile *tile, int64_t first_row, MicroShape shape) {
    int64_t stride = tile->result_stride * (tile->rounds ? 2 : 4);
    first_row += tile->runs * tile->run_words < SHORT_SUM ? tile->rows : 0;
    const char *result = tile->result + first_row * stride;
    UNROLLED (row, shape.rows) {
        UNROLLED (line, divide_up(shape.vectors * (int64_t)sizeof(Vector), CACHE_LINE))
            __builtin_prefetch(result + line * CACHE_LINE, 1);
        result += stride;
    }
}

/* These rows of a tile that is one panel wide. */
SPECIALIZED void multiply_rows(const MicroTile *tile, int64_t first, int64_t end,
                               MicroShape shape) {
    for (int64_t row = first; row < end; row += MICRO_ROWS) {
        prefetch_result(tile, row, shape);
        Sums sums;
        UNROLLED (r, shape.rows)
            UNROLLED (i, shape.vectors)
                sums[r][i] = (Vector){0};
        add_runs(sums, tile, tile->left + row * tile->runs, shape);
        if (row + shape.rows <= tile->rows) {
            store_rows(tile, row, sums, shape);
            continue;
        }
        Sums copy; /* so that `sums` never needs an address */
        UNROLLED (r, shape.rows)
            UNROLLED (i, shape.vectors)
                copy[r][i] = sums[r][i];
        store_sums(tile, row, copy);
    }
}

SPECIALIZED void multiply_panel(const MicroTile *tile, int vectors, bool has_pairs) {
    int64_t whole = (tile->rows + 1) / MICRO_ROWS * MICRO_ROWS, rest = tile->rows - whole;
    multiply_rows(tile, 0, whole, (MicroShape){MICRO_ROWS, vectors, has_pairs});
    if (rest > 2)
        multiply_rows(tile, whole, whole + 1, (MicroShape){4, vectors, has_pairs});
    else if (rest > 0)
        multiply_rows(tile, whole, whole + 1, (MicroShape){2, vectors, has_pairs});
}

SPECIALIZED void multiply_panels(const MicroTile *whole, bool has_pairs) {
    MicroTile tile = *whole;
    for (int64_t column = 0; column < whole->columns; column += PANEL_COLUMNS) {
        tile.columns = smaller(whole->columns - column, PANEL_COLUMNS);
        tile.panels = whole->panels + column * tile.runs * tile.run_words;
        tile.result = whole->result + column * (tile.rounds ? 2 : 4);
        tile.addend = whole->addend ? whole->addend + column : NULL;
        switch (divide_up(tile.columns, LANES)) {
        case 1: multiply_panel(&tile, 1, has_pairs); break;
#ifdef __AVX512F__
        case 2: multiply_panel(&tile, 2, has_pairs); break;
        case 3: multiply_panel(&tile, 3, has_pairs); break;
#endif
        default: multiply_panel(&tile, PANEL_VECTORS, has_pairs);
        }
    }
}

static void multiply(const MicroTile *tile) {
#ifdef __AVX512BF16__
    if (tile->has_pairs) {
        multiply_panels(tile, true);
        return;
    }
#endif
    multiply_panels(tile, false);
}

#endif
