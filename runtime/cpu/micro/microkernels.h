/* The innermost loops of GEMMs and convolutions. They are written once, in this folder's headers,
 * and compiled for each instruction set.
 *
 * Both operands of a GEMM are read along k in "words" of 32 bits: an f32, or the pair of bf16 that
 * one instruction multiplies. The right operand is packed into "panels", each a few vectors wide
 * and laid out as [word][column]. The left one is read in place, through pointers to its rows. */
#ifndef RUNTIME_CPU_MICRO_MICROKERNELS_H
#define RUNTIME_CPU_MICRO_MICROKERNELS_H

#include "base/integer.h"
#include "runtime/cpu/isa.h"
#include "runtime/gemm.h"

/* For a function whose last parameters are constants wherever it is called. */
#define SPECIALIZED __attribute__((always_inline)) static inline

enum {
    WORD_BYTES = 4,
    CACHE_LINE = 64,
    MAX_LANES = 16,
    MAX_STREAMED_ROWS = 16,
    MAX_STREAMED_COLUMNS = 512,
    MICRO_ROWS = 6,          /* of the left operand, that meet a panel at a time */
    DIRECT_PIXELS = 8,       /* of a row of the result, that a direct convolution makes at a time */
    WIDE_DIRECT_PIXELS = 14, /* likewise, where there are 32 registers and the stride is 1 */
    WINOGRAD_POINTS = 16,    /* of a 4 x 4 tile */
};

/* Memory to prefetch: equal spans at a stride. A micro-kernel prefetches some of it between its
 * multiplications, and advances this. */
typedef struct {
    const char *span;
    int64_t offset, span_bytes, stride;
    int64_t lines, later; /* cache lines left: for this tile, and for those after it */
} Lookahead;

static inline Lookahead lookahead_of(const void *first, int64_t spans, int64_t bytes,
                                     int64_t stride) {
    if (stride - bytes < CACHE_LINE && spans > 1) { /* they touch */
        bytes += (spans - 1) * stride;
        spans = 1;
    }
    int64_t skipped = (int64_t)((uintptr_t)first % CACHE_LINE);
    int64_t pairs = divide_up(skipped + bytes, (int64_t)2 * CACHE_LINE);
    return (Lookahead){first, 0, skipped + bytes, stride, spans * pairs * 2};
}

/* Gives the next tile its part of the lines that are left. */
static inline void share_lookahead(Lookahead *ahead, int64_t part, int64_t whole) {
    int64_t all = ahead->lines + ahead->later;
    ahead->lines = all * part / whole;
    ahead->later = all - ahead->lines;
}

enum { LOOKAHEADS = 4, MAX_WORDS_BETWEEN = 32 };

/* The list is worked through in order, two lines at a time. */
typedef struct {
    Lookahead list[LOOKAHEADS];
    int64_t current; /* LOOKAHEADS when all are done */
    int64_t words_between;
} Prefetches;

static inline void next_lookahead(Prefetches *prefetches) {
    do
        prefetches->current++;
    while (prefetches->current < LOOKAHEADS && prefetches->list[prefetches->current].lines <= 0);
}

/* result[rows, columns] = addend + left * panels. The sum goes over
 * several runs of words, such as the places of a convolution's window. */
typedef struct {
    const char *const *left; /* [rows / MICRO_ROWS][runs][MICRO_ROWS], padded with any row */
    const float *panels;
    int64_t rows, columns, runs, run_words;
    bool has_pairs;

    const float *addend; /* NULL, the sums so far, or a bias with a stride of 0 */
    char *result;
    int64_t addend_stride, result_stride; /* in elements */
    bool rounds;                          /* the result is bf16, and not f32 */

    Prefetches *prefetches;
} MicroTile;

/* Fills in a `left` of one run, for rows that lie `stride` bytes apart. */
static inline void point_at_rows(const char **left, const void *first, int64_t stride,
                                 int64_t rows) {
    for (int64_t row = 0; row < divide_up(rows, MICRO_ROWS) * MICRO_ROWS; row++)
        left[row] = (const char *)first + smaller(row, rows - 1) * stride;
}

/* result[rows, columns] = bias + a * b, where b is read once and not packed. The rows of a lie
 * along memory. MAX_STREAMED_COLUMNS applies only if those of b do too. */
typedef struct {
    MatrixOperand a, b;
    int64_t rows, columns, depth;
    const char *bias; /* in the result's dtype, or NULL */
    char *result;
    int64_t result_stride;
    DType result_dtype;
} StreamTile;

/* The channels that a vector of filters reads, and where each lane's group starts among them. */
typedef struct {
    int32_t lanes[MAX_LANES];
    int64_t first, count;
} ChannelMap;

/* Up to `block_pixels` pixels of a convolution whose groups are narrow. */
typedef struct {
    /* For each row of the window, the input pixels that it slides over. */
    const float *const *inputs;
    int64_t window_rows, window_columns, stride, block_pixels;

    const ChannelMap *maps; /* for each vector of filters */
    int64_t group_channels, filters;
    bool is_depthwise;    /* each filter reads the channel of its own number */
    const float *weights; /* [vector of filters][window row][group channel][window column][lane] */
    const float *bias;    /* or NULL */
    float *result;
    int64_t pixels;

    /* For each vector of filters, so many bytes from here on are prefetched. */
    const char *ahead;
    int64_t ahead_bytes;
} DirectTile;

/* A rectangle of some planes of a channels-first result, from a staged input. A filter's weight i
 * meets input[offsets[i] + row * input_stride + column], and a whole vector may be read there. */
typedef struct {
    const float *input;
    const int64_t *offsets;
    int64_t input_stride, patch, window_columns;

    /* The window's rows, if they lie `input_stride` apart and the tile has DIRECT_PIXELS rows or
     * more. Otherwise 0. */
    int64_t sliding_rows;

    const float *weights; /* [filter][patch] */
    const float *bias;    /* or NULL */
    int64_t filters, rows, columns;
    float *result;
    int64_t result_stride, result_plane;
} PlanarTile;

/* Some channels of a panel of filters, in f32. Each channel's taps lie together, and a vector may
 * be read past the last. */
typedef struct {
    const float *weights;
    int64_t filter_stride, channel_stride;
    int64_t width, channels, taps; /* the width is in whole vectors, and padded with zeros */
    bool is_flipped;               /* the taps are stored from last to first */
    bool is_bounded;
} StagedFilters;

/* results[row][first_column...] = left[row] * panel, or += if it `adds`. There is one panel. */
typedef struct {
    const float *const *left;
    int64_t word_stride, words; /* along a row of the left operand */
    const float *panel;
    float *const *results;
    int64_t rows, first_column, columns;
    bool adds;
} ScatteredTile;

/* sums[channel] += a[pixel][channel] * b[pixel][channel]. The sums have room for whole vectors. */
typedef struct {
    float *sums;
    const float *a, *b;
    int64_t a_stride, b_stride, pixels, channels;
} PixelProducts;

typedef struct {
    int64_t lanes, panel_columns;

    /* Packs b[depth, columns], widened to f32 unless it is wanted in pairs. The last panel has as
     * many vectors as it needs, and what is left of them, or of the last pair, is 0. */
    void (*pack)(float *panels, const MatrixOperand *b, int64_t depth, int64_t columns,
                 bool as_pairs);

    /* Copies a transposed a[rows, depth], which is f32 or bf16, into dense rows of whole words. */
    void (*transpose_left)(float *to, const MatrixOperand *a, int64_t rows, int64_t depth);

    /* Copies one row's runs of an odd number of bf16, each with a 0 after it, and points the row at
     * the copies. It may write a vector past them. */
    void (*pad_runs)(const char **left, int64_t runs, int64_t length, char *copies);

    void (*multiply)(const MicroTile *tile);
    void (*stream)(const StreamTile *tile);

    /* The window has 1 column and a stride of 1, or has 3, 5 or 7 and a stride of 1 or 2. */
    void (*convolve)(const DirectTile *tile);
    void (*convolve_planes)(const PlanarTile *tile);

    /* Winograd's transforms of one tile. Its points lie `stride` floats apart, and each has room
     * for whole vectors. A pixel of the result may be NULL, and so may the bias. */
    void (*transform_input)(float *points, int64_t stride, const float *const pixels[16],
                            int64_t channels);
    void (*transform_result)(float *const pixels[4], const float *points, int64_t stride,
                             const float *bias, int64_t filters);

    /* Whether no element is NaN, or too large for those transforms. */
    bool (*is_bounded)(const float *elements, int64_t count);

    /* Copies rows to f32, in whole vectors, and says whether they are bounded. */
    bool (*widen_rows)(float *to, int64_t stride, const MatrixOperand *from, int64_t rows,
                       int64_t length);

    /* To [tap][channel][filter]. */
    void (*split_taps)(float *panels, int64_t tap_stride, const StagedFilters *staged);

    /* From [tap][channel] to [channel][tap]. It reads whole vectors of taps, and writes up to three
     * channels and a vector too many. */
    void (*join_taps)(float *to, const float *sums, int64_t tap_stride, int64_t channels,
                      int64_t taps);

    /* Winograd's transform of 3 x 3 taps, to [point][channel][filter]. */
    void (*transform_filters)(float *points, int64_t stride, const StagedFilters *staged);

    void (*multiply_scattered)(const ScatteredTile *tile);
    void (*add_products)(const PixelProducts *run);

    /* The transposes of transform_result and of transform_filters, for a weight's gradient. */
    void (*transform_gradient)(float *points, int64_t stride, const float *const pixels[4],
                               int64_t filters);
    void (*transform_to_taps)(float *taps, int64_t tap_stride, const float *points, int64_t stride,
                              int64_t channels);
} Microkernels;

extern const Microkernels microkernels_avx2, microkernels_avx512;

/* `count` floats, rounded up to a multiple of the vector width. */
static inline int64_t in_whole_vectors(const Microkernels *micro, int64_t count) {
    return divide_up(count, micro->lanes) * micro->lanes;
}

/* Starts on the tile's list of prefetches, and spreads them evenly over its words. */
static inline void pace_prefetches(const Microkernels *micro, const MicroTile *tile) {
    Prefetches *prefetches = tile->prefetches;
    int64_t panels =
        divide_up(tile->rows, MICRO_ROWS) * divide_up(tile->columns, micro->panel_columns);
    int64_t lines = 0;
    for (int i = 0; i < LOOKAHEADS; i++)
        lines += larger(prefetches->list[i].lines, 0);
    prefetches->words_between = larger(panels * tile->runs * tile->run_words / (lines / 2 + 1), 1);
    prefetches->words_between = smaller(prefetches->words_between, MAX_WORDS_BETWEEN);
    prefetches->current = -1;
    next_lookahead(prefetches);
}

/* NULL for ISA_BASELINE. */
static inline const Microkernels *microkernels_for(Isa isa) {
#ifdef __x86_64__
    if (isa >= ISA_AVX2)
        return isa == ISA_AVX2 ? &microkernels_avx2 : &microkernels_avx512;
#endif
    (void)isa;
    return NULL;
}

#endif
