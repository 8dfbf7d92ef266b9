/* Cache-blocked GEMMs on the micro-kernels, for CALL_GEMM and for convolutions. */
#ifndef RUNTIME_CPU_GEMM_BLOCKED_H
#define RUNTIME_CPU_GEMM_BLOCKED_H

#include "runtime/cpu/device.h"
#include "runtime/cpu/micro/microkernels.h"

enum { BLOCK_WORDS = 256, MAX_STRIP_ROWS = 8 * MICRO_ROWS };

/* The k axis. A row of the left operand is some contiguous runs of elements: one for a GEMM, and
 * one for each tap of a convolution. The axis is cut into blocks, each of which is several whole
 * runs or a piece of one. */
typedef struct {
    bool has_pairs;
    int64_t runs, run_length, run_words;
    int64_t blocks, runs_per_block, pieces_per_run, piece_words;
} Depth;

typedef struct {
    int64_t first_run, runs;
    int64_t first, length, words; /* of each run; the first two count elements */
    int64_t words_before;         /* in all earlier blocks */
} DepthBlock;

/* `max_words` in a block is a multiple of 16. */
Depth depth_of(int64_t runs, int64_t run_length, DType left, int64_t max_words);
DepthBlock depth_block(const Depth *depth, int64_t index);

/* Up to MAX_STRIP_ROWS rows of the left operand. */
typedef struct {
    int64_t matrix, group, first, count;
} LeftRows;

typedef struct BlockedGemm BlockedGemm;

/* Fills in a MicroTile's `left` for the block. Elements that are not contiguous in whole words are
 * copied to `spare`, which has room for the block of each row, plus one vector. Returns the memory
 * to prefetch for the next rows. */
typedef Lookahead FindRows(const BlockedGemm *gemm, const LeftRows *rows, const DepthBlock *block,
                           const char **left, char *spare);

/* The call's result, seen as [matrices, m, groups, n], with operand 2 as its bias. */
struct BlockedGemm {
    const BoundCall *bound;
    int64_t matrices, m, groups, n;
    Depth depth;
    FindRows *find_rows;
    const void *context;

    /* The right operand as [group][depth block][panel][word][column]. If this is NULL, operand 1 is
     * a GEMM's, and each block of it is packed when it is needed. */
    const float *packed;
};

/* Computes the result, and runs the call's epilogue on it. */
Status blocked_gemm_run(Cpu *cpu, const BlockedGemm *gemm, Error *error);

/* Up to two tensors of the result's size that the epilogue reads or writes, such as a residual. */
typedef struct {
    const char *addresses[2];
} EpilogueStreams;

EpilogueStreams epilogue_streams(const BoundCall *bound);

/* Fills in two Lookaheads, for what the epilogue is likely to touch for a part of the result. */
void prefetch_for_epilogue(const BoundCall *bound, const EpilogueStreams *streams, int64_t row,
                           int64_t rows, int64_t column, int64_t columns, Lookahead *ahead);

/* A matrix of a GEMM's operand, from this row and column on. */
MatrixOperand matrix_at(const BoundCall *bound, int operand, int64_t matrix, int64_t row,
                        int64_t column);

#endif
