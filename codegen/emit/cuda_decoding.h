/* Prints a decoding launch (see schedule/cuda_decoding.h) as one CUDA kernel. */
#ifndef CODEGEN_EMIT_CUDA_DECODING_H
#define CODEGEN_EMIT_CUDA_DECODING_H

#include "codegen/emit/emit.h"
#include "codegen/schedule/cuda_decoding.h"

KernelVariant emit_decoding(Arena *arena, const DecodingLaunch *launch);

#endif
