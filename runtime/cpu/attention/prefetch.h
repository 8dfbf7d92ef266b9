/* Prefetches rows a few at a time, interleaved with the arithmetic. One head's rows are far apart,
 * so the hardware prefetcher misses them. */
#ifndef RUNTIME_CPU_ATTENTION_PREFETCH_H
#define RUNTIME_CPU_ATTENTION_PREFETCH_H

#include "runtime/cpu/attention/common.h"

enum { LINE_BYTES = LINE_FLOATS * sizeof(float) };

typedef struct {
    const char *first;
    int64_t count, step, bytes;
} RowRun;

/* A queue, with room for the results of one share, and the start of the next. */
typedef struct {
    RowRun runs[2 * MAX_PANELS + 2];
    int next, end;
} Prefetcher;

static inline RowRun rows_of(const Array *x, int64_t batch, int64_t head, int64_t first,
                             int64_t count) {
    const int64_t width = element_bytes(x->dtype);
    return (RowRun){row_of(x, batch, head, first), count, x->strides[AXIS_LENGTH] * width,
                    x->sizes[AXIS_DEPTH] * width};
}

/* The tile of k or v that starts at `key`. */
static inline RowRun tile_of(const Array *x, const AttentionShare *share, int64_t key) {
    return rows_of(x, share->batch, share->key_head, key, smaller(TILE_KEYS, share->end_key - key));
}

static inline void prefetch_later(Prefetcher *prefetcher, RowRun run) {
    if (run.count > 0 && run.bytes)
        prefetcher->runs[prefetcher->end++] = run;
}

SPECIALIZED void prefetch_bytes(const char *first, int64_t bytes) {
    for (int64_t at = 0; at < bytes; at += LINE_BYTES)
        __builtin_prefetch(first + at, 0, 2);
}

SPECIALIZED void prefetch_some(Prefetcher *prefetcher, int64_t bytes) {
    while (bytes > 0 && prefetcher->next < prefetcher->end) {
        RowRun *run = &prefetcher->runs[prefetcher->next];
        prefetch_bytes(run->first, run->bytes);
        bytes -= run->bytes;
        run->first += run->step;
        prefetcher->next += --run->count == 0;
    }
}

#endif
