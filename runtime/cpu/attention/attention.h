/* The interface between attention.c, which divides the work, and the kernels for each instruction
 * set. */
#ifndef RUNTIME_CPU_ATTENTION_ATTENTION_H
#define RUNTIME_CPU_ATTENTION_ATTENTION_H

#include "base/integer.h"
#include "runtime/attention.h"

enum { TILE_KEYS = 64, LINE_FLOATS = 16 };
enum { MAX_PANELS = 16, MAX_ROWS = 32 }; /* in a share */

/* MASK_FILLER in kernels/mask.h. */
typedef MaskRange MaskFiller(const MaskArguments *arguments, int64_t batch, int64_t head,
                             MaskRange queries, MaskRange keys, float *biases, int64_t pitch);

typedef struct {
    const Array *q, *k, *v, *result;
    int64_t group, queries, depth, value_depth;
    float scale;
    bool causal;
    bool in_pairs;    /* all is bf16, and the processor multiplies pairs of them */
    MaskFiller *mask; /* or NULL */
    MaskArguments mask_arguments;
} AttentionJob;

/* A part of the work on one key head. `first` and `count` are in panels of queries or in single
 * queries, interleaved over the heads of the group. */
typedef struct {
    int64_t batch, key_head;
    int64_t first, count;
    int64_t first_key, end_key;
} AttentionShare;

typedef struct {
    int lanes, panel_queries;

    /* For many queries. It takes all the keys, and stores the results. `next` is the thread's next
     * share, or NULL. */
    void (*attend_panels)(const AttentionJob *job, const AttentionShare *share,
                          const AttentionShare *next, float *scratch);

    /* For few queries. It makes a "part" for each: the unnormalised softmax over the share's
     * keys. */
    void (*attend_rows)(const AttentionJob *job, const AttentionShare *share, float *scratch,
                        float *parts);

    /* Merges `sets` sets of parts, `stride` floats apart, and stores the results. It overwrites the
     * first set. */
    void (*merge_rows)(const AttentionJob *job, const AttentionShare *share, float *parts,
                       int64_t sets, int64_t stride);
} AttentionKernels;

extern const AttentionKernels attention_avx2, attention_avx512;

/* The pitch of a row of floats: whole cache lines plus one, so that a column's lines do not all map
 * to a few cache sets. */
static inline int64_t pitch_for(int64_t floats) {
    return (divide_up(floats, LINE_FLOATS) + 1) * LINE_FLOATS;
}

/* The floats of scratch that a share needs. */
static inline int64_t panels_scratch(const AttentionJob *job, int64_t panels, int panel_queries) {
    int64_t pitches = pitch_for(job->depth) + pitch_for(job->value_depth);
    return (TILE_KEYS + panels * panel_queries) * pitches + (int64_t)2 * TILE_KEYS * panel_queries;
}

static inline int64_t rows_scratch(const AttentionJob *job, int64_t rows) {
    return rows * (pitch_for(job->depth) + (int64_t)2 * TILE_KEYS);
}

#endif
