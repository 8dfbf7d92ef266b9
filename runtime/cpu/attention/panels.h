/* Attention for many queries, with one query in each lane.
 *
 * A panel is up to BLOCK vectors of queries of one head. It holds them transposed, and its scores
 * and sums are transposed too:
 *
 *     scores[key][query]   = sum over depth of k[key][depth] * queries[depth][query]
 *     sums[column][query] += sum over key of v[key][column] * weights[key][query]
 *
 * So both GEMMs broadcast elements from the rows of k and v, and the softmax never reduces across
 * lanes. It is an online softmax: each query keeps its largest score so far, and its total and sums
 * relative to that, which are rescaled when a larger score comes. The keys come a tile at a time. A
 * tile is copied once for all the panels of a share, and only if one of them can see it.
 *
 * With `in_pairs`, each word of an operand holds two bf16 that are consecutive in the sum. */
#ifndef RUNTIME_CPU_ATTENTION_PANELS_H
#define RUNTIME_CPU_ATTENTION_PANELS_H

#include "runtime/cpu/attention/prefetch.h"

enum {
    PANEL = BLOCK * LANES,   /* the most queries in a panel, and the pitch of transposed data */
    LONGEST_SUM = 96,        /* terms at a time, for the queries to stay in the L1 cache */
    PREFETCHED_BYTES = 1024, /* for each four rows of a GEMM */
};

typedef struct {
    int64_t batch, head, first_query, query_count;
    int vectors;
    float *queries, *sums, *largest, *total;
} Panel;

typedef struct {
    const AttentionJob *job;
    const AttentionShare *share;
    int64_t depth_words, k_pitch, v_pitch;
    float *k, *v, *scores, *biases, *panels;
    int64_t packed_key; /* the first of the tile in `k` and `v` */
    Prefetcher prefetcher;
} KeyLoop;

/* ---- GEMMs -------------------------------------------------------------------------------- */

typedef struct {
    const float *a;
    int64_t row_step, term_step; /* of a */
    const float *b;
    float *c;
    int64_t rows, terms;
    const Vector *rescale; /* what c is multiplied by first; NULL to overwrite it */
    Prefetcher *prefetcher;
} PanelGemm;

/* c[row] = c[row] * rescale + sum over term of a[row][term] * b[term], four rows at a time. */
SPECIALIZED void multiply(PanelGemm p, bool in_pairs, int vectors) {
    for (int64_t top = 0; top < p.rows;
         top += 4, p.a += 4 * p.row_step, p.c += (ptrdiff_t)4 * PANEL) {
        prefetch_some(p.prefetcher, PREFETCHED_BYTES);
        Vector sums[4][BLOCK] = {0};
        const float *a = p.a, *b = p.b;
#pragma GCC unroll 2
        for (int64_t term = 0; term < p.terms; term++, a += p.term_step, b += PANEL) {
            Vector right[BLOCK];
            UNROLLED (j, vectors)
                right[j] = load(b + j * LANES);
            UNROLLED (i, 4) {
                Vector left = broadcast(a + i * p.row_step);
                UNROLLED (j, vectors)
                    sums[i][j] = multiply_words(left, right[j], sums[i][j], in_pairs);
            }
        }
        UNROLLED (i, 4) {
            UNROLLED (j, vectors) {
                float *c = p.c + i * PANEL + j * LANES;
                store(c, p.rescale ? multiply_add(load(c), p.rescale[j], sums[i][j]) : sums[i][j]);
            }
        }
    }
}

/* Out of line, so that the loops above have every register to themselves. */
__attribute__((noinline)) static void multiply_panel(const PanelGemm *p, bool in_pairs,
                                                     int vectors) {
    if (LANES == 16 && in_pairs)
        WITH_CONSTANT(vectors, multiply, *p, true);
    else
        WITH_CONSTANT(vectors, multiply, *p, false);
}

/* ---- Copying ------------------------------------------------------------------------------ */

/* Four columns of LANES rows. */
SPECIALIZED void load_columns(Vector columns[4], const float *from, int64_t pitch) {
    UNROLLED (i, 4)
        columns[i] = load_quartets((const char *)(from + i * pitch), 4 * pitch * (int)sizeof *from);
    transpose_quartets(columns);
}

SPECIALIZED void copy_halves(float *to, const char *row, int64_t length) {
    const int64_t whole = length / 2;
    widen_row(to, row, whole, DT_F32);
    if (length % 2) {
        uint16_t pair[2] = {((const uint16_t *)row)[length - 1], 0};
        memcpy(to + whole, pair, sizeof pair);
    }
}

/* As words, and then zeros up to a multiple of `multiple` rows. */
static void pack_rows(float *to, int64_t pitch, RowRun rows, DType dtype, int multiple,
                      bool in_pairs) {
    const int64_t length = rows.bytes / element_bytes(dtype);
    for (int64_t i = 0; length && i < rows.count; i++) {
        if (in_pairs)
            copy_halves(to + i * pitch, rows.first + i * rows.step, length);
        else
            widen_row(to + i * pitch, rows.first + i * rows.step, length, dtype);
    }
    if (rows.count % multiple)
        memset(to + rows.count * pitch, 0,
               (size_t)((multiple - rows.count % multiple) * pitch) * sizeof *to);
}

/* Each row of words holds two rows of bf16. */
static void pack_row_pairs(float *to, int64_t pitch, RowRun rows) {
    const int64_t length = rows.bytes / 2;
    for (int64_t i = 0; i < rows.count; i += 2, to += pitch) {
        const char *row = rows.first + i * rows.step;
        for (int64_t at = 0; at < length; at += LANES) {
            Words pair = (Words)load_at(row, at, length - at, DT_BF16) >> 16;
            if (i + 1 < rows.count)
                pair |= (Words)load_at(row + rows.step, at, length - at, DT_BF16);
            store(to + at, (Vector)pair);
        }
    }
}

static void pack_tile(KeyLoop *loop, int64_t key) {
    const AttentionJob *job = loop->job;
    const RowRun k = tile_of(job->k, loop->share, key), v = tile_of(job->v, loop->share, key);
    pack_rows(loop->k, loop->k_pitch, k, job->k->dtype, 4, job->in_pairs);
    if (job->in_pairs)
        pack_row_pairs(loop->v, loop->v_pitch, v);
    else
        pack_rows(loop->v, loop->v_pitch, v, job->v->dtype, 1, false);
    loop->packed_key = key;
}

/* ---- Panels ------------------------------------------------------------------------------- */

/* The panels of a head are as nearly equal as they can be, since a narrow one is slow. */
static Panel find_panel(const AttentionJob *job, const AttentionShare *share, int64_t place) {
    const int64_t vectors = divide_up(job->queries, LANES), panels = divide_up(vectors, BLOCK);
    const int64_t unit = share->first + place, number = unit / job->group;
    const int64_t least = vectors / panels, longer = vectors % panels;
    Panel panel = {share->batch, share->key_head * job->group + unit % job->group,
                   (number * least + smaller(number, longer)) * LANES,
                   .vectors = (int)least + (number < longer)};
    panel.query_count = smaller((int64_t)panel.vectors * LANES, job->queries - panel.first_query);
    return panel;
}

/* Of q or the result. */
static RowRun panel_rows(const Array *x, Panel panel) {
    return rows_of(x, panel.batch, panel.head, panel.first_query, panel.query_count);
}

static void start_panel(const KeyLoop *loop, int64_t place, Panel *panel) {
    const AttentionJob *job = loop->job;
    *panel = find_panel(job, loop->share, place);
    panel->queries = loop->panels + place * PANEL * (loop->k_pitch + loop->v_pitch);
    panel->sums = panel->queries + PANEL * loop->k_pitch;
    panel->total = panel->sums + PANEL * (loop->v_pitch - 1);
    panel->largest = panel->total - PANEL;

    _Static_assert(TILE_KEYS - PANEL >= 0, "the queries pass through the keys' place");
    pack_rows(loop->k, loop->k_pitch, panel_rows(job->q, *panel), job->q->dtype, LANES,
              job->in_pairs);
    memset(panel->sums, 0, (size_t)(PANEL * loop->v_pitch) * sizeof(float));
    for (int64_t lane = 0; lane < panel->query_count; lane += LANES) {
        store(panel->largest + lane, splat(-INFINITY));
        for (int64_t word = 0; word < loop->depth_words; word += 4) {
            Vector columns[4];
            load_columns(columns, loop->k + lane * loop->k_pitch + word, loop->k_pitch);
            UNROLLED (i, 4)
                store(panel->queries + (word + i) * PANEL + lane, columns[i]);
        }
    }
}

static void finish_panel(const KeyLoop *loop, const Panel *panel) {
    const Array *result = loop->job->result;
    const int64_t length = loop->job->value_depth;
    const DType dtype = result->dtype;
    const int64_t step = result->strides[AXIS_LENGTH] * element_bytes(dtype);
    char *first = row_of(result, loop->share->batch, panel->head, panel->first_query);
    for (int64_t lane = 0; lane < panel->query_count; lane += LANES) {
        const Vector total = load(panel->total + lane), reciprocal = 1 / total;
        for (float *sums = panel->sums + lane; sums < panel->sums + length * PANEL; sums += PANEL)
            store(sums, normalize(load(sums), total, reciprocal));
    }
    for (int64_t query = 0; query < panel->query_count; query += 4) {
        for (int64_t column = 0; column < length; column += LANES) {
            Vector rows[4];
            load_columns(rows, panel->sums + column * PANEL + query, PANEL);
            UNROLLED (i, 4)
                if (query + i < panel->query_count)
                    store_at(first + (query + i) * step, column, length - column, dtype, rows[i]);
        }
    }
}

/* ---- A panel and a tile of keys ----------------------------------------------------------- */

static void score_tile(KeyLoop *loop, const Panel *panel, int64_t keys) {
    const Vector ones[] = {splat(1), splat(1), splat(1), splat(1)};
    const int64_t words = loop->depth_words;
    const int64_t step =
        words > LONGEST_SUM ? divide_up(words, divide_up(words, LONGEST_SUM)) : words;
    int64_t done = 0;
    do {
        PanelGemm gemm = {.a = loop->k + done,
                          .row_step = loop->k_pitch,
                          .term_step = 1,
                          .b = panel->queries + done * PANEL,
                          .c = loop->scores,
                          .rows = keys,
                          .terms = smaller(step, words - done),
                          .rescale = done ? ones : NULL,
                          .prefetcher = &loop->prefetcher};
        multiply_panel(&gemm, loop->job->in_pairs, panel->vectors);
    } while ((done += step) < words);
}

/* The biases are stored by query, which is the order in which the mask gives them fastest. */
static void scale_and_bias(const KeyLoop *loop, const Panel *panel, int64_t keys) {
    const Vector scale = splat(loop->job->scale);
    for (int64_t lane = 0; lane < panel->query_count; lane += LANES) {
        for (int64_t key = 0; key < keys; key += 4) {
            Vector biases[4];
            load_columns(biases, loop->biases + lane * TILE_KEYS + key, TILE_KEYS);
            UNROLLED (i, 4) {
                float *scores = loop->scores + (key + i) * PANEL + lane;
                store(scores, add_bias(load(scores) * scale, biases[i]));
            }
        }
    }
}

/* Rounded to bf16, in pairs. */
SPECIALIZED Vector pair_up(Vector first, Vector second) {
#ifdef __AVX512BF16__
    const Words places = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return (Vector)_mm512_permutexvar_epi16((__m512i)(places | (places + LANES) << 16),
                                            (__m512i)_mm512_cvtne2ps_pbh(second, first));
#else
    (void)second;
    return first;
#endif
}

/* Scales the scores, hides from lane i the keys after the first `seen` + i, and raises `largest`.
 */
SPECIALIZED void find_largest(float *scores, int64_t keys, int64_t seen, float scale,
                              Vector *largest, int vectors) {
    for (int64_t key = 0; key < keys; key++, scores += PANEL) {
        UNROLLED (j, vectors) {
            Vector score = load(scores + j * LANES) * scale;
            if (key >= seen)
                score = where_less(lane_numbers(), splat((float)(key + 1 - seen - j * LANES)),
                                   splat(-INFINITY), score);
            largest[j] = raise_to(largest[j], score);
            store(scores + j * LANES, score);
        }
    }
}

/* Turns scores into weights, and gives what the sums so far must be multiplied by. */
SPECIALIZED void softmax_tile(const KeyLoop *loop, const Panel *panel, int64_t keys, int64_t seen,
                              float scale, Vector *rescale, int vectors) {
    Vector largest[BLOCK];
    UNROLLED (j, vectors)
        largest[j] = load(panel->largest + j * LANES);
    find_largest(loop->scores, keys, seen, scale, largest, vectors);

    const bool in_pairs = LANES == 16 && loop->job->in_pairs;
    for (int64_t j = 0; j < vectors; j++) {
        float *scores = loop->scores + j * LANES;
        Vector shift = finite_or_zero(largest[j]), total = {0};
        if (keys % 2)
            store(scores + keys * PANEL, splat(-INFINITY));
#pragma GCC unroll 2
        for (int64_t key = 0; key < keys; key += 2) {
            Vector first = weight_of(load(scores + key * PANEL) - shift);
            Vector second = weight_of(load(scores + (key + 1) * PANEL) - shift);
            total += first + second;
            if (in_pairs) {
                store(scores + key / 2 * PANEL, pair_up(first, second));
            } else {
                store(scores + key * PANEL, first);
                store(scores + (key + 1) * PANEL, second);
            }
        }
        rescale[j] = weight_of(load(panel->largest + j * LANES) - shift);
        store(panel->largest + j * LANES, largest[j]);
        store(panel->total + j * LANES,
              multiply_add(load(panel->total + j * LANES), rescale[j], total));
    }
}

static void attend_tile(KeyLoop *loop, const Panel *panel, int64_t key) {
    const AttentionJob *job = loop->job;
    const int64_t end_query = panel->first_query + panel->query_count;
    int64_t keys = smaller(TILE_KEYS, loop->share->end_key - key);
    keys = job->causal ? smaller(keys, end_query - key) : keys;
    MaskRange cover = {keys > 0, keys > 0};
    if (job->mask && cover.high)
        cover = job->mask(&job->mask_arguments, loop->share->batch, panel->head,
                          (MaskRange){panel->first_query, end_query - 1},
                          (MaskRange){key, key + keys - 1}, loop->biases, TILE_KEYS);
    if (!cover.high)
        return;
    if (loop->packed_key != key)
        pack_tile(loop, key);

    score_tile(loop, panel, keys);
    if (!cover.low)
        scale_and_bias(loop, panel, keys);
    Vector rescale[BLOCK];
    const int64_t seen = job->causal ? panel->first_query + 1 - key : keys;
    WITH_CONSTANT(panel->vectors, softmax_tile, loop, panel, keys, seen, cover.low ? job->scale : 1,
                  rescale);
    PanelGemm gemm = {.a = loop->v,
                      .row_step = 1,
                      .term_step = loop->v_pitch,
                      .b = loop->scores,
                      .c = panel->sums,
                      .rows = job->value_depth,
                      .terms = job->in_pairs ? divide_up(keys, 2) : keys,
                      .rescale = rescale,
                      .prefetcher = &loop->prefetcher};
    multiply_panel(&gemm, job->in_pairs, panel->vectors);
}

/* ---- A share ------------------------------------------------------------------------------ */

/* Queues the tile at `key` for prefetching; or past the last tile, what the thread needs next. */
static void look_ahead(KeyLoop *loop, int64_t key, int64_t end_key, const AttentionShare *next) {
    const AttentionJob *job = loop->job;
    const AttentionShare *share = loop->share;
    Prefetcher *prefetcher = &loop->prefetcher;
    prefetcher->next = prefetcher->end = 0;
    if (key >= end_key) {
        for (int64_t i = 0; i < share->count; i++)
            prefetch_later(prefetcher, panel_rows(job->result, find_panel(job, share, i)));
        if (!next)
            return;
        for (int64_t i = 0; i < next->count; i++)
            prefetch_later(prefetcher, panel_rows(job->q, find_panel(job, next, i)));
        share = next;
        key = 0;
    }
    prefetch_later(prefetcher, tile_of(job->k, share, key));
    prefetch_later(prefetcher, tile_of(job->v, share, key));
}

static void attend_panels(const AttentionJob *job, const AttentionShare *share,
                          const AttentionShare *next, float *scratch) {
    KeyLoop loop = {job, share, .k_pitch = pitch_for(job->depth),
                    .v_pitch = pitch_for(job->value_depth), .packed_key = -1};
    loop.depth_words = job->in_pairs ? divide_up(job->depth, 2) : job->depth;
    loop.k = scratch;
    loop.v = loop.k + TILE_KEYS * loop.k_pitch;
    loop.scores = loop.v + TILE_KEYS * loop.v_pitch;
    loop.biases = loop.scores + (ptrdiff_t)TILE_KEYS * PANEL;
    loop.panels = loop.biases + (ptrdiff_t)TILE_KEYS * PANEL;
    if (job->mask) /* for the lanes that have no query */
        memset(loop.biases, 0, sizeof(float) * TILE_KEYS * PANEL);

    Panel panels[MAX_PANELS];
    int64_t end_key = 0;
    for (int64_t i = 0; i < share->count; i++) {
        start_panel(&loop, i, &panels[i]);
        end_key = panels[i].first_query + panels[i].query_count;
    }
    end_key = job->causal ? smaller(end_key, share->end_key) : share->end_key;
    for (int64_t key = 0; key < end_key; key += TILE_KEYS) {
        look_ahead(&loop, key + TILE_KEYS, end_key, next);
        for (int64_t i = 0; i < share->count; i++)
            attend_tile(&loop, &panels[i], key);
    }
    for (int64_t i = 0; i < share->count; i++)
        finish_panel(&loop, &panels[i]);
}

#endif
