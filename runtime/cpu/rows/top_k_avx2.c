/* Top-k. An element's key is an integer that sorts as the element does: all NaNs share the highest
 * key, and the two zeros share one.
 *
 * A long row is read once. Vectors of keys are compared with a threshold, and the few that pass are
 * collected. When there is no room for more, a quickselect keeps the best k and raises the
 * threshold. If there are too few rows for the threads, each is cut into parts, whose results are
 * then merged.
 *
 * Short rows with a small k go eight at a time, one in each lane, with no branches. */
#include "base/integer.h"
#include "codegen/ir/row_calls.h"
#include "runtime/cpu/calls.h"
#include "runtime/cpu/rows/lanes.h"

enum {
    TASK_ELEMENTS = 1 << 14,
    TASKS_PER_THREAD = 4,
    SHORT_ROW = 512,
    MAX_IN_REGISTERS = 8,
    GROUP = 4 * LANES,   /* elements that are compared with the threshold for each branch */
    FEW_ENTRIES = 16,    /* these are sorted by counting */
    PART_PER_ENTRY = 16, /* elements that a part has, at least, for each that it keeps */
};

/* A key, and below it the complement of an index. No two of a row are equal, and ties go to the
 * lower index. */
typedef int64_t Entry;

typedef struct {
    const Array *x;
    int64_t *places;
    char *values; /* or NULL */
    int64_t rows, length, k;
    int64_t task_rows, parts;
    int64_t room;   /* for entries, on each thread */
    Entry *scratch; /* that room, and after it k entries for each part of each row */
    Entry *by_part;
} TopK;

SPECIALIZED __m256i load_keys(DType dtype, const char *x, int64_t count) {
    __m256i bits = _mm256_castps_si256(load_some(dtype, x, count));
    __m256i magnitude = _mm256_and_si256(bits, _mm256_set1_epi32(INT32_MAX));
    __m256i is_nan = _mm256_cmpgt_epi32(magnitude, _mm256_set1_epi32(0x7f800000));
    return _mm256_blendv_epi8(_mm256_sign_epi32(magnitude, bits), _mm256_set1_epi32(INT32_MAX),
                              is_nan);
}

SPECIALIZED void write_result(DType dtype, const TopK *top_k, int64_t row, int64_t rank,
                              int64_t place) {
    int64_t bytes = lane_bytes(dtype), position = row * top_k->k + rank;
    top_k->places[position] = place;
    if (top_k->values)
        memcpy(top_k->values + position * bytes,
               top_k->x->address + (row * top_k->length + place) * bytes, (size_t)bytes);
}

/* ---- Short rows --------------------------------------------------------------------------- */

/* Inserts each column of eight rows into their sorted lists of `best` keys. Later columns must be
 * strictly better to move ahead. */
SPECIALIZED void rank_lanes(int best, const int32_t *keys, int length, int rows,
                            int32_t ranked[][LANES]) {
    __m256i starts =
        _mm256_min_epi32(_mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7), _mm256_set1_epi32(rows - 1));
    starts = _mm256_mullo_epi32(starts, _mm256_set1_epi32(length));
    __m256i kept[MAX_IN_REGISTERS], places[MAX_IN_REGISTERS];
    for (int i = 0; i < best; i++)
        kept[i] = places[i] = _mm256_set1_epi32(INT32_MIN);
    for (int column = 0; column < length; column++) {
        __m256i key = _mm256_i32gather_epi32(keys + column, starts, sizeof *keys);
        __m256i moving_key = key, moving_place = _mm256_set1_epi32(column);
#pragma GCC unroll 8
        for (int i = 0; i < best; i++) {
            __m256i swaps = _mm256_cmpgt_epi32(key, kept[i]);
            __m256i difference = _mm256_and_si256(_mm256_xor_si256(places[i], moving_place), swaps);
            places[i] = _mm256_xor_si256(places[i], difference);
            moving_place = _mm256_xor_si256(moving_place, difference);
            __m256i lower = _mm256_min_epi32(kept[i], moving_key);
            kept[i] = _mm256_max_epi32(kept[i], moving_key);
            moving_key = lower;
        }
    }
    for (int i = 0; i < best; i++)
        _mm256_storeu_si256((__m256i_u *)ranked[i], places[i]);
}

SPECIALIZED void rank_short_rows(DType dtype, const TopK *top_k, int64_t first, int64_t end) {
    int32_t keys[LANES * SHORT_ROW], ranked[MAX_IN_REGISTERS][LANES];
    int length = (int)top_k->length, k = (int)top_k->k;
    for (; first < end; first += LANES) {
        int rows = (int)smaller(end - first, LANES);
        const char *x = top_k->x->address + first * length * lane_bytes(dtype);
        for (int i = 0; i < rows * length; i += LANES)
            _mm256_storeu_si256((__m256i_u *)(keys + i),
                                load_keys(dtype, x + i * lane_bytes(dtype), rows * length - i));
        if (k <= 2)
            rank_lanes(2, keys, length, rows, ranked);
        else if (k <= 4)
            rank_lanes(4, keys, length, rows, ranked);
        else
            rank_lanes(MAX_IN_REGISTERS, keys, length, rows, ranked);
        for (int row = 0; row < rows; row++)
            for (int rank = 0; rank < k; rank++)
                write_result(dtype, top_k, first + row, rank, ranked[rank][row]);
    }
}

/* ---- Ordering entries --------------------------------------------------------------------- */

/* Moves the entries that beat some pivot ahead of it, and returns where it ends up. The pivot is
 * the median of three at hashed places, so that no pattern in a row makes every choice a bad one.
 * The loop has no branch to mispredict. */
static int64_t partition(Entry *entries, int64_t count) {
    uint64_t hash = (uint64_t)entries[0] + (uint64_t)count;
    Entry *picks[3];
    for (int i = 0; i < 3; i++) {
        hash = (hash ^ hash >> 29) * 0x9e3779b97f4a7c15U;
        picks[i] = entries + ((hash >> 32) * (uint64_t)count >> 32);
    }
    Entry a = *picks[0], b = *picks[1], c = *picks[2];
    Entry *median = picks[(a > b) != (a > c) ? 0 : (b > a) != (b > c) ? 1 : 2];
    Entry pivot = *median;
    *median = entries[count - 1];

    int64_t ahead = 0;
    for (int64_t i = 0; i < count - 1; i++) {
        Entry entry = entries[i];
        entries[i] = entries[ahead];
        entries[ahead] = entry;
        ahead += entry > pivot;
    }
    entries[count - 1] = entries[ahead];
    entries[ahead] = pivot;
    return ahead;
}

/* Puts the kth best in its place, with the better ones ahead of it. */
static void select_best(Entry *entries, int64_t count, int64_t k) {
    while (count > 1) {
        int64_t ahead = partition(entries, count);
        if (ahead == k - 1)
            return;
        if (ahead >= k) {
            count = ahead;
        } else {
            entries += ahead + 1;
            count -= ahead + 1;
            k -= ahead + 1;
        }
    }
}

static void sort_few(Entry *entries, int64_t count) {
    Entry given[FEW_ENTRIES];
    for (int i = 0; i < FEW_ENTRIES; i++)
        given[i] = i < count ? entries[i] : INT64_MIN;
    for (int i = 0; i < count; i++) {
        int64_t better = 0;
#pragma GCC unroll 1
        for (int j = 0; j < FEW_ENTRIES; j++)
            better += given[j] > given[i];
        entries[better] = given[i];
    }
}

/* Recurses into the smaller side, and so stays shallow. */
static void sort_entries(Entry *entries, int64_t count) {
    while (count > FEW_ENTRIES) {
        int64_t ahead = partition(entries, count), behind = count - ahead - 1;
        if (ahead < behind) {
            sort_entries(entries, ahead);
            entries += ahead + 1;
        } else {
            sort_entries(entries + ahead + 1, behind);
        }
        count = larger(ahead, behind);
    }
    sort_few(entries, count);
}

/* ---- Long rows ---------------------------------------------------------------------------- */

/* Adds the entries of up to GROUP elements, from `first` on, whose keys are above the threshold. */
SPECIALIZED int64_t collect_above(DType dtype, const char *row, int64_t first, int64_t count,
                                  __m256i threshold, Entry *entries) {
    int32_t keys[GROUP];
    uint64_t passed = 0;
    for (int i = 0; i < count; i += LANES) {
        __m256i vector = load_keys(dtype, row + (first + i) * lane_bytes(dtype), count - i);
        _mm256_storeu_si256((__m256i_u *)(keys + i), vector);
        __m256 above = _mm256_castsi256_ps(_mm256_cmpgt_epi32(vector, threshold));
        passed |= (uint64_t)_mm256_movemask_ps(above) << i;
    }
    int64_t added = 0;
    for (passed &= (1ULL << count) - 1; passed; passed &= passed - 1) {
        int i = __builtin_ctzll(passed);
        entries[added++] = keys[i] * (1LL << 32) + (UINT32_MAX - (first + i));
    }
    return added;
}

/* Leaves the entries of the best k of a row's [first, end) at the front, in any order. */
SPECIALIZED void select_from_row(DType dtype, const TopK *top_k, int64_t row, int64_t first,
                                 int64_t end, Entry *entries) {
    const char *x = top_k->x->address + row * top_k->length * lane_bytes(dtype);
    int64_t count = 0, k = top_k->k, full = top_k->room - GROUP;
    __m256i threshold = _mm256_set1_epi32(INT32_MIN);
    for (; first + GROUP <= end; first += GROUP) {
        count += collect_above(dtype, x, first, GROUP, threshold, entries + count);
        if (count > full) {
            select_best(entries, count, k);
            count = k;
            threshold = _mm256_set1_epi32((int32_t)(entries[k - 1] >> 32));
        }
    }
    count += collect_above(dtype, x, first, end - first, threshold, entries + count);
    if (count > k)
        select_best(entries, count, k);
}

SPECIALIZED void write_row(DType dtype, const TopK *top_k, int64_t row, Entry *best) {
    sort_entries(best, top_k->k);
    for (int64_t rank = 0; rank < top_k->k; rank++)
        write_result(dtype, top_k, row, rank, UINT32_MAX - (uint32_t)best[rank]);
}

/* ---- Tasks -------------------------------------------------------------------------------- */

static void rank_rows(const void *job, int task, int thread) {
    const TopK *top_k = job;
    DType dtype = top_k->x->dtype;
    int64_t row = task * top_k->task_rows, end = smaller(row + top_k->task_rows, top_k->rows);
    if (top_k->length <= SHORT_ROW && top_k->k <= MAX_IN_REGISTERS) {
        BY_DTYPE(rank_short_rows, dtype, top_k, row, end);
        return;
    }
    Entry *entries = top_k->scratch + thread * top_k->room;
    for (; row < end; row++) {
        BY_DTYPE(select_from_row, dtype, top_k, row, 0, top_k->length, entries);
        BY_DTYPE(write_row, dtype, top_k, row, entries);
    }
}

static void select_from_part(const void *job, int task, int thread) {
    const TopK *top_k = job;
    Entry *entries = top_k->scratch + thread * top_k->room;
    int64_t part = task % top_k->parts;
    BY_DTYPE(select_from_row, top_k->x->dtype, top_k, task / top_k->parts,
             top_k->length * part / top_k->parts, top_k->length * (part + 1) / top_k->parts,
             entries);
    memcpy(top_k->by_part + task * top_k->k, entries, (size_t)top_k->k * sizeof *entries);
}

static void join_parts(const void *job, int row, int thread) {
    (void)thread;
    const TopK *top_k = job;
    int64_t count = top_k->parts * top_k->k;
    select_best(top_k->by_part + row * count, count, top_k->k);
    BY_DTYPE(write_row, top_k->x->dtype, top_k, row, top_k->by_part + row * count);
}

Status cpu_top_k(Cpu *cpu, const BoundCall *bound, Error *error) {
    const Array *x = &bound->operands[0];
    int64_t rows = x->sizes[0], length = x->sizes[1], k = bound->result.sizes[1];
    TRY(check_call_places(CALL_TOP_K, length, error));
    int64_t threads = pool_size(cpu->pool), parts = 1;
    if (rows < TASKS_PER_THREAD * threads && rows % threads)
        parts = larger(smaller(threads, length / larger(TASK_ELEMENTS, PART_PER_ENTRY * k)), 1);
    int64_t tasks = smaller(rows * length / TASK_ELEMENTS + 1, TASKS_PER_THREAD * threads);
    TopK top_k = {x, (int64_t *)bound->result.address, bound->second.address, rows, length, k};
    top_k.task_rows = divide_up(rows, tasks);
    top_k.parts = parts;
    top_k.room = divide_up(smaller(2 * k + GROUP, length) + GROUP, LANES) * LANES;

    char *scratch;
    int64_t kept = parts > 1 ? divide_up(rows * parts * k, threads) : 0;
    TRY(cpu_scratch(cpu, (size_t)(top_k.room + kept) * sizeof(Entry), &scratch, error));
    top_k.scratch = (Entry *)scratch;
    top_k.by_part = top_k.scratch + threads * top_k.room;
    if (parts > 1) {
        cpu_run(cpu, select_from_part, &top_k, (int)(rows * parts));
        cpu_run(cpu, join_parts, &top_k, (int)rows);
    } else {
        cpu_run(cpu, rank_rows, &top_k, (int)divide_up(rows, top_k.task_rows));
    }
    return DTYPEC_OK;
}
