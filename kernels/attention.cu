/* Fused attention in the style of FlashAttention, for sm_80 and later.
 *
 * A row is one query of one head. The GROUP heads that share a key head are interleaved, so that
 * they share its loads. A block takes ROWS rows through the keys, KEYS at a time, with an online
 * softmax. Each row keeps its largest score so far, and relative to that, the total of its weights
 * and the weighted sum of its values. The next keys are fetched while the values are in use, and
 * the values while the keys are. A fully masked tile is not fetched.
 *
 * If there are many rows, each warp takes TILES x 16 of them. In decoding there are few, so the
 * warps divide each tile's keys instead. With SPLITS, several blocks also take the tiles in turn,
 * which balances their work whatever the mask hides. Each then has only a partial result for a row,
 * a "part". Parts are merged in a fixed order: the warps' through shared memory, and the blocks' by
 * the last block to finish.
 *
 * runtime/cuda/calls/attention.c supplies the settings: the types Query, Key (also of values) and
 * Result, the constants that are not defined here, and the mask. attention_tiles.cuh comes before
 * this file. */

#define LOG2_E 1.4426950408889634f

enum { PART = COLUMNS + 8 }; /* floats: a row's sums, largest score and total, and padding */

struct Strides {
    i64 batch, head, row;
};

struct Arguments {
    const Query *q;
    const Key *k, *v;
    Result *result;
    f32 *parts;    /* [tiles of rows, splits, ROWS, PART] */
    u32 *finished; /* for each tile of rows, its finished blocks; 0 between launches */
    Strides q_by, k_by, v_by, result_by;
    MaskArguments mask;
    i32 key_heads, rows, keys, splits;
    f32 scale;
};

/* ---- A block's share of the work ---------------------------------------------------------- */

struct Share {
    u32 tile, split; /* the tile of rows counts over all heads and the batch */
    u32 batch, key_head, first_row, last_row;
    int first_key, key_step, end_key;
};

FUNCTION Share find_share(const Arguments &a) {
    Share share = {SPLITS ? blockIdx.x / a.splits : blockIdx.x, SPLITS ? blockIdx.x % a.splits : 0};
    const u32 tiles = (u32)(a.rows + ROWS - 1) / ROWS, head = share.tile / tiles;
    share.batch = head / a.key_heads;
    share.key_head = head % a.key_heads;
    share.first_row = (tiles - 1 - share.tile % tiles) * ROWS; /* longest causal rows first */
    share.last_row = min(share.first_row + ROWS, (u32)a.rows) - 1;
    share.first_key = share.split * KEYS;
    share.key_step = SPLITS ? a.splits * KEYS : KEYS;
    share.end_key = CAUSAL ? min(a.keys, (int)(share.last_row / GROUP + 1)) : a.keys;
    return share;
}

template <typename T> FUNCTION T *find_row(T *tensor, Strides by, const Share &share, u32 row) {
    return tensor + share.batch * by.batch + (share.key_head * GROUP + row % GROUP) * by.head +
           row / GROUP * by.row;
}

template <int LENGTH>
FUNCTION void fetch_keys(Key *tile, const Key *tensor, Strides by, const Share &share, int key) {
    tensor += share.batch * by.batch + share.key_head * by.head;
    tensor += (key + (int)threadIdx.x / FETCHING_LANES - FETCHED_ROWS) * by.row;
    fetch<KEYS, LENGTH>(tile, share.end_key - key,
                        [&](int) { return tensor += FETCHED_ROWS * by.row; });
}

/* ---- Masks -------------------------------------------------------------------------------- */

/* A row or key past the block's last is clamped to the last. */
FUNCTION f32 bias_at(const Arguments &a, const Share &share, u32 row, int key) {
    row = min(row, share.last_row);
    return mask_at(&a.mask, share.batch, share.key_head * GROUP + row % GROUP, row / GROUP,
                   (u32)min(key, share.end_key - 1));
}

FUNCTION bool is_hidden(f32 bias) {
    return bits_of(bias) == 0xff800000;
}

/* Whether any score of the tile is unmasked. Every thread must call it. */
FUNCTION bool is_tile_visible(const Arguments &a, const Share &share, int first_key) {
    enum { STEP = THREADS / KEYS, AT_ONCE = 8 };
    bool is_visible = false;
#pragma unroll 1
    for (u32 top = share.first_row; top <= share.last_row && !is_visible; top += AT_ONCE * STEP) {
#pragma unroll
        for (int i = 0; i < AT_ONCE; i++)
            is_visible |= !is_hidden(bias_at(a, share, top + i * STEP + threadIdx.x / KEYS,
                                             first_key + threadIdx.x % KEYS));
        is_visible = __any_sync(~0u, is_visible);
    }
    return __syncthreads_or(is_visible);
}

struct KeyTile {
    int first;
    bool has_biases; /* some bias may not be 0 */
};

/* The first tile from `key` on that is not wholly hidden; or one past the end. */
FUNCTION KeyTile next_tile(const Arguments &a, const Share &share, int key) {
    const Range heads = range(share.key_head * GROUP, share.key_head * GROUP + GROUP - 1);
    const Range queries = range(share.first_row / GROUP, share.last_row / GROUP);
    for (; MASKED && key < share.end_key; key += share.key_step) {
        const Range keys = range((u32)key, (u32)min(key + KEYS, share.end_key) - 1);
        const Range cover = mask_over(&a.mask, share.batch, heads, queries, keys);
        if (cover.low || (cover.high && is_tile_visible(a, share, key)))
            return {key, !cover.low};
    }
    return {key, false};
}

/* Calls change(score, row, key) for a lane's scores. `row` and `key` are the warp's first. */
template <typename Change> FUNCTION void for_each(Scores &scores, u32 row, int key, Change change) {
    row += threadIdx.x % 32 / 4;
    key += threadIdx.x % 4 * 2;
#pragma unroll
    for (int t = 0; t < TILES; t++)
#pragma unroll
        for (int i = 0; i < WARP_KEYS / 2; i++)
            change(scores[t][i], row + 16 * t + i / 2 % 2 * 8, key + i / 4 * 8 + i % 2);
}

/* Scales the scores, and applies the mask, causality and the bounds. */
FUNCTION void finish_scores(Scores &scores, const Arguments &a, const Share &share, u32 row,
                            int key, bool has_biases) {
    const f32 scale = ADDITIVE ? a.scale : a.scale * LOG2_E;
    const bool is_at_edge =
        key + WARP_KEYS > share.end_key || (CAUSAL && key + WARP_KEYS - 1 > (int)(row / GROUP));
    for_each(scores, row, key, [&](f32 &score, u32, int) { score *= scale; });
    if (MASKED && has_biases)
        for_each(scores, row, key, [&](f32 &score, u32 row, int key) {
            const f32 bias = bias_at(a, share, row, key);
            score = is_hidden(bias) ? -INFINITY : ADDITIVE ? score + bias : score;
        });
    if (is_at_edge)
        for_each(scores, row, key, [&](f32 &score, u32 row, int key) {
            const int end = CAUSAL ? min(share.end_key, (int)(row / GROUP + 1)) : share.end_key;
            score = key < end ? score : -INFINITY;
        });
}

/* ---- The softmax -------------------------------------------------------------------------- */

/* Scores are kept times log2(e), except under an additive mask, where that could overflow. */
FUNCTION f32 weight_of(f32 score, f32 largest) {
    f32 x = ADDITIVE ? (score - largest) * LOG2_E : score - largest;
    asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
    return x;
}

/* A row that has seen no key must have weights of 0, not NaN. */
FUNCTION f32 finite_or_zero(f32 largest) {
    return largest == -INFINITY ? 0 : largest;
}

/* The running softmax of a lane's two rows out of 16. The four lanes of a row each have a share of
 * its total. */
struct Softmax {
    f32 largest[2], total[2];
};

/* One step of the online softmax: turns scores into weights, and rescales the earlier sums to the
 * new maximum. */
FUNCTION void update_softmax(Softmax &softmax, f32 *scores, f32 *sums) {
#pragma unroll
    for (int r = 0; r < 2; r++) {
        f32 largest = softmax.largest[r], total = 0;
#pragma unroll
        for (int i = 2 * r; i < WARP_KEYS / 2; i += 4)
            largest = fmaxf(largest, fmaxf(scores[i], scores[i + 1]));
        largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, 1));
        largest = fmaxf(largest, __shfl_xor_sync(~0u, largest, 2));
        const f32 shift = finite_or_zero(largest), rescale = weight_of(softmax.largest[r], shift);
#pragma unroll
        for (int i = 2 * r; i < WARP_KEYS / 2; i += 4) {
            scores[i] = weight_of(scores[i], shift);
            scores[i + 1] = weight_of(scores[i + 1], shift);
            total += scores[i] + scores[i + 1];
        }
#pragma unroll
        for (int i = 2 * r; i < COLUMNS / 2; i += 4) {
            sums[i] *= rescale;
            sums[i + 1] *= rescale;
        }
        softmax.largest[r] = largest;
        softmax.total[r] = fmaf(softmax.total[r], rescale, total);
    }
}

/* ---- Results ------------------------------------------------------------------------------ */

/* Puts a warp's parts of 16 rows in shared memory. */
FUNCTION void stage(f32 *parts, const Softmax &softmax, const f32 *sums) {
#pragma unroll
    for (int r = 0; r < 2; r++) {
        f32 *part = parts + (threadIdx.x / 32 * 16 + threadIdx.x % 32 / 4 + 8 * r) * PART;
#pragma unroll
        for (int i = 2 * r; i < COLUMNS / 2; i += 4)
            store(part + column_of_sum(i), Vector<f32, 2>{{sums[i], sums[i + 1]}});
        f32 total = softmax.total[r] + __shfl_xor_sync(~0u, softmax.total[r], 1);
        total += __shfl_xor_sync(~0u, total, 2);
        if (threadIdx.x % 4 == 0)
            store(part + COLUMNS, Vector<f32, 2>{{softmax.largest[r], total}});
    }
}

/* A few columns of a row's part. */
struct Piece {
    f32 largest, total;
    Vector<f32, STORED_AT_ONCE> sums;
};

enum { PIECES = VALUE_DEPTH / STORED_AT_ONCE }; /* in a row */

FUNCTION Piece merge(const f32 *parts, int count, int stride, int column) {
    Piece whole = {-INFINITY};
#pragma unroll 4
    for (int i = 0; i < count; i++)
        whole.largest = fmaxf(whole.largest, parts[i * stride + COLUMNS]);
#pragma unroll 4
    for (int i = 0; i < count; i++, parts += stride) {
        const Vector<f32, 2> softmax = read<2>(parts + COLUMNS);
        const Vector<f32, STORED_AT_ONCE> sums = read<STORED_AT_ONCE>(parts + column);
        const f32 weight = weight_of(softmax.at[0], finite_or_zero(whole.largest));
        whole.total = fmaf(softmax.at[1], weight, whole.total);
#pragma unroll
        for (int j = 0; j < STORED_AT_ONCE; j++)
            whole.sums.at[j] = fmaf(sums.at[j], weight, whole.sums.at[j]);
    }
    return whole;
}

FUNCTION void store_result(const Arguments &a, const Share &share, u32 row, int column,
                           const Piece &piece) {
    const f32 factor = __fdividef(1, piece.total); /* which is 0, or else at least 1 */
    Vector<Result, STORED_AT_ONCE> rounded;
#pragma unroll
    for (int j = 0; j < STORED_AT_ONCE; j++)
        rounded.at[j] = piece.total == 0 ? 0 : piece.sums.at[j] * factor;
    typedef Access<sizeof rounded>::Word Word;
    Word word;
    memcpy(&word, &rounded, sizeof word);
    /* The compiler would split a plain store. */
    __stwb((Word *)(find_row(a.result, a.result_by, share, row) + column), word);
}

FUNCTION f32 *find_part(const Arguments &a, const Share &share, u32 split, u32 row) {
    return a.parts + ((share.tile * a.splits + split) * ROWS + row - share.first_row) * PART;
}

/* Merges the warps' parts of each warp's tile `t`, into the result or else the block's part. */
FUNCTION void store_staged(const Arguments &a, const Share &share, const f32 *staged, int t) {
#pragma unroll 1
    for (u32 i = threadIdx.x; i < ROW_WARPS * 16 * PIECES; i += THREADS) {
        const u32 place = i / PIECES, column = i % PIECES * STORED_AT_ONCE;
        const u32 row = share.first_row + (place / 16 * TILES + t) * 16 + place % 16;
        if (row > share.last_row)
            break;
        const Piece piece = merge(staged + place * PART, KEY_WARPS, 16 * PART, column);
        if (!SPLITS || a.splits == 1) {
            store_result(a, share, row, column, piece);
            continue;
        }
        f32 *part = find_part(a, share, share.split, row);
        store(part + column, piece.sums);
        if (column == 0)
            store(part + COLUMNS, Vector<f32, 2>{{piece.largest, piece.total}});
    }
}

/* The last block to finish merges all the parts. Its atomicInc also wraps the count back to 0. */
FUNCTION void merge_splits(const Arguments &a, const Share &share) {
    __threadfence();
    __syncthreads();
    const u32 last = a.splits - 1;
    if (!__syncthreads_or(threadIdx.x == 0 && atomicInc(&a.finished[share.tile], last) == last))
        return;
    __threadfence();
    for (u32 i = threadIdx.x; i < (share.last_row - share.first_row + 1) * PIECES; i += THREADS) {
        const u32 row = share.first_row + i / PIECES, column = i % PIECES * STORED_AT_ONCE;
        store_result(a, share, row, column,
                     merge(find_part(a, share, 0, row), a.splits, ROWS * PART, column));
    }
}

/* ---- The kernel --------------------------------------------------------------------------- */

FUNCTION void attend_to_keys(const Arguments &a, const Share &share, Query *q, Softmax *softmax,
                             Sums &sums) {
    Key *k = (Key *)(q + ROWS * Q_PITCH), *v = k + KEYS * K_PITCH;
    const int warp =
        __shfl_sync(~0u, threadIdx.x / 32, 0); /* so the compiler knows it is uniform */
    const int own_rows = warp / KEY_WARPS * TILES * 16, own_keys = warp % KEY_WARPS * WARP_KEYS;
    const u32 row = share.first_row + own_rows;
    const int seen =
        CAUSAL ? min(share.end_key, (int)((row + TILES * 16 - 1) / GROUP + 1)) : share.end_key;

    KeyTile tile = next_tile(a, share, share.first_key);
    if (tile.first >= share.end_key)
        return;
    fetch<ROWS, DEPTH>(q, share.last_row + 1 - share.first_row,
                       [&](int i) { return find_row(a.q, a.q_by, share, share.first_row + i); });
    fetch_keys<DEPTH>(k, a.k, a.k_by, share, tile.first);
    do {
        const bool has_work = row <= share.last_row && tile.first + own_keys < seen;
        Scores scores = {};
        await_copies();
        fetch_keys<VALUE_DEPTH>(v, a.v, a.v_by, share, tile.first);
        const KeyTile next = next_tile(a, share, tile.first + share.key_step);
        if (has_work)
            score(scores, q + own_rows * Q_PITCH, k + own_keys * K_PITCH);

        await_copies();
        if (next.first < share.end_key)
            fetch_keys<DEPTH>(k, a.k, a.k_by, share, next.first);
        if (has_work) {
            finish_scores(scores, a, share, row, tile.first + own_keys, tile.has_biases);
#pragma unroll
            for (int t = 0; t < TILES; t++)
                update_softmax(softmax[t], scores[t], sums[t]);
            mix<Query>(sums, scores, v + own_keys * V_PITCH);
        }
        tile = next;
    } while (tile.first < share.end_key);
}

extern "C" __global__ void __launch_bounds__(THREADS, RESIDENT_BLOCKS)
    attention(const __grid_constant__ Arguments a) {
    extern __shared__ __align__(16) u8 memory[];
    const Share share = find_share(a);
    if constexpr (DEPENDENT)
        asm volatile("griddepcontrol.wait;\n\tgriddepcontrol.launch_dependents;" ::: "memory");

    Softmax softmax[TILES];
#pragma unroll
    for (int t = 0; t < TILES; t++)
        softmax[t] = {{-INFINITY, -INFINITY}};
    Sums sums = {};
    attend_to_keys(a, share, (Query *)memory, softmax, sums);
#pragma unroll
    for (int t = 0; t < TILES; t++) {
        __syncthreads();
        stage((f32 *)memory, softmax[t], sums[t]);
        __syncthreads();
        store_staged(a, share, (f32 *)memory, t);
    }
    if (SPLITS && a.splits > 1)
        merge_splits(a, share);
}
