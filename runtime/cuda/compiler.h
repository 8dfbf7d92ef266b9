/* Generated CUDA C++, through NVRTC, to what the driver loads. It needs no GPU. */
#ifndef RUNTIME_CUDA_COMPILER_H
#define RUNTIME_CUDA_COMPILER_H

#include "runtime/cache.h"
#include "runtime/cuda/nvidia.h"

typedef struct CudaCompiler CudaCompiler;

/* For a thread that compiles: NVRTC recurses deeply. */
enum { CUDA_COMPILER_STACK_BYTES = 16 << 20 };

typedef struct {
    Bytes cubin; /* empty if the GPU is newer than NVRTC */
    const char *ptx;
    const char *log; /* with each function's registers and spills */
} CudaProgram;

/* `arch` is 90 for sm_90. A GPU that is too old for NVRTC is DTYPEC_UNAVAILABLE. */
Status cuda_compiler_open(Arena *arena, int arch, CudaVersions versions, CudaCompiler **compiler,
                          Error *error);

/* For all that it compiles from then on. */
void cuda_compiler_define(Arena *arena, CudaCompiler *compiler, const char *macro);

LibraryFacts cuda_compiler_facts(const CudaCompiler *compiler);

Status cuda_compile(const CudaCompiler *compiler, Arena *arena, Cache *cache, const char *source,
                    CudaProgram *program, Error *error);

/* For a caller that has its own use for the cache. What it compiles is for cuda_unpack, which
 * returns false for anything else. */
Compiler cuda_as_compiler(const CudaCompiler *compiler);
bool cuda_unpack(Bytes packed, CudaProgram *program);

bool cuda_is_compiled(const CudaCompiler *compiler, Arena *arena, const Cache *cache,
                      const char *source);

#endif
