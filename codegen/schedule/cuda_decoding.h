/* Decoding on a GPU, which is a language model making one token at a time. A GEMM of one to eight
 * rows takes as long as reading its weight, and everything else in a layer takes as long as a
 * launch. So neighbouring steps are fused into one launch:
 *
 *     add, rms_norm | gate, up | silu, mul      three steps, or four
 *     prologue        GEMMs      epilogue       one launch
 *
 * Every block computes the whole prologue for itself, into shared memory. It then multiplies that
 * by its own rows of the weights, and passes each result to the epilogue. Small independent kernels
 * after a GEMM, such as the rotations of q and k and the writes to a KV cache, share a launch too.
 * No op is matched by name: the kernels' indices decide.
 *
 * The original steps stay in the plan, and run instead when there are more rows. */
#ifndef CODEGEN_SCHEDULE_CUDA_DECODING_H
#define CODEGEN_SCHEDULE_CUDA_DECODING_H

#include "codegen/fuse/kernel.h"
#include "codegen/ir/call.h"

/* These must match kernels/decoding.cuh. A tile is two halves of HALF_TILE columns. */
enum { DECODING_THREADS = 256, HALF_TILE = 8 };

enum { MAX_FUSED_GEMMS = 4, MAX_FUSED_KERNELS = 6 };

/* Some columns of a GEMM's result, and the epilogue's load of them. */
typedef struct {
    int gemm;
    int64_t first;
    const Instruction *load;
} ResultSlice;

/* One launch that does the steps from `first` to `last`. It has GEMMs or kernels, not both. */
typedef struct DecodingLaunch {
    const Value *first, *last;
    const Size *when; /* 0 where the steps must run instead */
    const Size *blocks, *shared_bytes, *traffic;
    const char *ops; /* their names, for people */

    int gemm_count;
    const Value *gemms[MAX_FUSED_GEMMS]; /* they share their left operand */
    const Kernel *prologue, *epilogue;   /* either may be NULL */
    int part_count;                      /* 2 if each element of the epilogue takes two results */
    ResultSlice parts[2];

    int kernel_count;
    const Kernel *kernels[MAX_FUSED_KERNELS];
} DecodingLaunch;

typedef ARRAY(DecodingLaunch *) DecodingLaunches;

/* The program's decoding launches, in order. It must have been through fusion. Their kernels are
 * built in `scratch`. */
DecodingLaunches find_decoding_launches(const IrProgram *program, Arena *scratch);

/* The number of result tiles. A block takes one at a time. */
int64_t decoding_tiles(const DecodingLaunch *launch);

#endif
