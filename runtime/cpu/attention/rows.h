/* Attention for a few queries, as in decoding, where reading the keys and values is the cost.
 *
 * They are read in place, along their rows, once for up to BLOCK queries, and a tile of them is
 * still in cache for the next BLOCK. A query's partial result, its "part", is a row of floats: its
 * weighted sums of values, and then its largest score and its total of weights, to which the sums
 * are relative. */
#ifndef RUNTIME_CPU_ATTENTION_ROWS_H
#define RUNTIME_CPU_ATTENTION_ROWS_H

#include "runtime/cpu/attention/prefetch.h"

enum { PART_LARGEST = -2, PART_TOTAL = -1 }; /* from the end of a part */

/* A few queries, and a tile of keys. */
typedef struct {
    const float *queries;
    float *scores, *parts;
    const float *rescale;
    RowRun k, v;
    int64_t depth, value_depth;
    const char *next_k; /* the next tile's, or else this one's */
} RowBlock;

SPECIALIZED void score_step(Vector sums[BLOCK][4], const float *queries, int64_t pitch,
                            const char *const keys[4], int64_t at, int64_t count, DType dtype,
                            int rows) {
    UNROLLED (j, 4) {
        Vector key = load_at(keys[j], at, count, dtype);
        UNROLLED (i, rows)
            sums[i][j] = multiply_add(load(queries + i * pitch + at), key, sums[i][j]);
    }
}

/* Four keys at a time, whose sums are then added up across their lanes together. */
SPECIALIZED void score_rows(const RowBlock *block, DType dtype, int rows) {
    const RowRun k = block->k;
    const int64_t pitch = pitch_for(block->depth);
    for (int64_t key = 0; key < k.count; key += 4) {
        const char *keys[4];
        UNROLLED (j, 4)
            keys[j] = k.first + smaller(key + j, k.count - 1) * k.step;
        for (int64_t j = key; j < smaller(key + 4, k.count); j++)
            prefetch_bytes(block->v.first + j * block->v.step, block->v.bytes);
        Vector sums[BLOCK][4] = {0};
        int64_t at = 0;
        for (; at + LANES <= block->depth; at += LANES)
            score_step(sums, block->queries, pitch, keys, at, LANES, dtype, rows);
        if (at < block->depth)
            score_step(sums, block->queries, pitch, keys, at, block->depth - at, dtype, rows);
        UNROLLED (i, rows) {
            transpose_quartets(sums[i]);
            _mm_storeu_ps(block->scores + i * TILE_KEYS + key,
                          reduce_to_quartet((sums[i][0] + sums[i][1]) + (sums[i][2] + sums[i][3])));
        }
    }
}

/* So many vectors of columns from `at` on, each with `count` in memory. */
SPECIALIZED void mix_columns(const RowBlock *block, int64_t at, int64_t count, int vectors,
                             DType dtype, int rows) {
    const RowRun v = block->v;
    Vector sums[BLOCK][4] = {0};
    for (int64_t key = 0; key < v.count; key++) {
        prefetch_bytes(block->next_k + key * block->k.step + at * element_bytes(dtype),
                       (int64_t)vectors * LANES * element_bytes(dtype));
        UNROLLED (j, vectors) {
            Vector value = load_at(v.first + key * v.step, at + j * LANES, count, dtype);
            UNROLLED (i, rows)
                sums[i][j] =
                    multiply_add(splat(block->scores[i * TILE_KEYS + key]), value, sums[i][j]);
        }
    }
    UNROLLED (i, rows) {
        UNROLLED (j, vectors) {
            float *part = block->parts + i * pitch_for(block->value_depth) + at + j * LANES;
            store(part, multiply_add(load(part), splat(block->rescale[i]), sums[i][j]));
        }
    }
}

SPECIALIZED void mix_rows(const RowBlock *block, DType dtype, int rows) {
    int64_t at = 0;
    for (; at + (int64_t)4 * LANES <= block->value_depth; at += (int64_t)4 * LANES)
        mix_columns(block, at, LANES, 4, dtype, rows);
    for (; at < block->value_depth; at += LANES)
        mix_columns(block, at, block->value_depth - at, 1, dtype, rows);
}

#define BY_DTYPE(name, function)                                                               \
    __attribute__((noinline)) static void name(const RowBlock *block, DType dtype, int rows) { \
        if (dtype == DT_F32)                                                                   \
            WITH_CONSTANT(rows, function, block, DT_F32);                                      \
        else if (dtype == DT_BF16)                                                             \
            WITH_CONSTANT(rows, function, block, DT_BF16);                                     \
        else                                                                                   \
            WITH_CONSTANT(rows, function, block, DT_F16);                                      \
    }

BY_DTYPE(score_block, score_rows)
BY_DTYPE(mix_block, mix_rows)

/* Turns a query's scores into weights, which are 0 after the first `seen`. Returns the factor by
 * which to rescale its sums so far. `biases` may be NULL. */
static float softmax_row(float *scores, const float *biases, int64_t keys, int64_t seen,
                         float scale, float *part_end) {
    Vector largest = splat(part_end[PART_LARGEST]), total = {0};
    for (int64_t key = 0; key < keys; key += LANES) {
        Vector score = load(scores + key) * scale;
        score = biases ? add_bias(score, load(biases + key)) : score;
        score = where_less(lane_numbers(), splat((float)(seen - key)), score, splat(-INFINITY));
        largest = raise_to(largest, score);
        store(scores + key, score);
    }
    const float most = largest_lane(largest);
    const Vector shift = finite_or_zero(splat(most));
    for (int64_t key = 0; key < keys; key += LANES) {
        Vector weight = weight_of(load(scores + key) - shift);
        total += weight;
        store(scores + key, weight);
    }
    const float rescale = weight_of(part_end[PART_LARGEST] - shift)[0];
    const __m128 totals = reduce_to_quartet(total);
    part_end[PART_LARGEST] = most;
    part_end[PART_TOTAL] =
        part_end[PART_TOTAL] * rescale + ((totals[0] + totals[1]) + (totals[2] + totals[3]));
    return rescale;
}

typedef struct {
    int64_t head, query;
    int64_t seen;        /* how many of the tile's keys it may see */
    const float *biases; /* or NULL */
} Row;

static Row find_row(const AttentionJob *job, const AttentionShare *share, int64_t place) {
    const int64_t unit = share->first + place;
    return (Row){share->key_head * job->group + unit % job->group, unit / job->group};
}

/* Returns whether the row sees any of the keys. */
static bool mask_row(const AttentionJob *job, int64_t batch, MaskRange keys, float *biases,
                     Row *row) {
    keys.high = job->causal ? smaller(keys.high, row->query) : keys.high;
    MaskRange cover = {keys.low <= keys.high, keys.low <= keys.high};
    if (job->mask && cover.high)
        cover = job->mask(&job->mask_arguments, batch, row->head,
                          (MaskRange){row->query, row->query}, keys, biases, TILE_KEYS);
    row->seen = cover.high ? keys.high + 1 - keys.low : 0;
    row->biases = cover.low == cover.high ? NULL : biases;
    return cover.high;
}

static void attend_row_tile(const AttentionJob *job, const AttentionShare *share, const Row *rows,
                            int64_t key, RowBlock block) {
    const int64_t blocks = divide_up(share->count, BLOCK), pitch = pitch_for(job->value_depth);
    float rescale[BLOCK];
    block.rescale = rescale;
    block.k = tile_of(job->k, share, key);
    block.v = tile_of(job->v, share, key);
    block.depth = job->depth;
    block.value_depth = job->value_depth;
    block.next_k = key + TILE_KEYS < share->end_key ? tile_of(job->k, share, key + TILE_KEYS).first
                                                    : block.k.first;
    for (int64_t left = share->count, number = 0; left; number++) {
        const int count = (int)divide_up(left, blocks - number);
        score_block(&block, job->k->dtype, count);
        for (int64_t i = 0; i < count; i++)
            rescale[i] = softmax_row(block.scores + i * TILE_KEYS, rows[i].biases, block.k.count,
                                     rows[i].seen, job->scale, block.parts + (i + 1) * pitch);
        mix_block(&block, job->v->dtype, count);
        block.queries += count * pitch_for(job->depth);
        block.parts += count * pitch;
        rows += count;
        left -= count;
    }
}

static void attend_rows(const AttentionJob *job, const AttentionShare *share, float *scratch,
                        float *parts) {
    const int64_t q_pitch = pitch_for(job->depth), pitch = pitch_for(job->value_depth);
    float *biases = scratch + share->count * q_pitch, *scores = biases + share->count * TILE_KEYS;
    memset(biases, 0, (size_t)share->count * 2 * TILE_KEYS * sizeof *biases);
    memset(parts, 0, (size_t)(share->count * pitch) * sizeof *parts);
    Row rows[MAX_ROWS];
    for (int64_t i = 0; i < share->count; i++) {
        rows[i] = find_row(job, share, i);
        widen_row(scratch + i * q_pitch, row_of(job->q, share->batch, rows[i].head, rows[i].query),
                  job->depth, job->q->dtype);
        parts[(i + 1) * pitch + PART_LARGEST] = -INFINITY;
    }
    for (int64_t key = share->first_key; key < share->end_key; key += TILE_KEYS) {
        const MaskRange keys = {key, smaller(key + TILE_KEYS, share->end_key) - 1};
        bool is_seen = false;
        for (int64_t i = 0; i < share->count; i++)
            is_seen |= mask_row(job, share->batch, keys, biases + i * TILE_KEYS, &rows[i]);
        if (is_seen)
            attend_row_tile(job, share, rows, key, (RowBlock){scratch, scores, parts});
    }
}

/* Adds the part `other` to `part`. */
static void merge_parts(float *part, const float *other, int64_t length) {
    const int64_t end = pitch_for(length);
    const Vector largest = splat(part[end + PART_LARGEST]);
    const Vector others = splat(other[end + PART_LARGEST]), both = raise_to(largest, others);
    const Vector rescale = weight_of(largest - finite_or_zero(both));
    const Vector weight = weight_of(others - finite_or_zero(both));
    for (int64_t at = 0; at < length; at += LANES)
        store(part + at, multiply_add(load(part + at), rescale, load(other + at) * weight));
    part[end + PART_LARGEST] = both[0];
    part[end + PART_TOTAL] =
        part[end + PART_TOTAL] * rescale[0] + other[end + PART_TOTAL] * weight[0];
}

static void merge_rows(const AttentionJob *job, const AttentionShare *share, float *parts,
                       int64_t sets, int64_t stride) {
    const int64_t length = job->value_depth, pitch = pitch_for(length);
    for (int64_t i = 0; i < share->count; i++, parts += pitch) {
        for (int64_t set = 1; set < sets; set++)
            merge_parts(parts, parts + set * stride, length);
        const Row row = find_row(job, share, i);
        char *result = row_of(job->result, share->batch, row.head, row.query);
        const Vector total = splat(parts[pitch + PART_TOTAL]), reciprocal = 1 / total;
        for (int64_t at = 0; at < length; at += LANES)
            store_at(result, at, length - at, job->result->dtype,
                     normalize(load(parts + at), total, reciprocal));
    }
}

#endif
