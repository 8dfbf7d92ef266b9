/* Generated C, through clang, to functions in this process. */
#ifndef RUNTIME_CPU_COMPILER_H
#define RUNTIME_CPU_COMPILER_H

#include "runtime/cpu/isa.h"
#include "runtime/kernel_store.h"

/* Those that shape the code, besides the instruction set. */
#define CPU_CLANG_FLAGS                                                         \
    "-O2", "-mprefer-vector-width=512", "-ffp-contract=off", "-fno-math-errno", \
        "-fno-trapping-math", "-fno-builtin", "-fPIC"

/* The processor's name for people. */
const char *processor_name(Arena *arena);

/* The clang that would compile the kernels. */
Status cpu_find_clang(Arena *arena, const char **path, Error *error);

/* Such as "19.1.7". It fails for a program that is not clang, or is too old for the kernels. */
Status cpu_clang_version(Arena *arena, const char *path, const char **version, Error *error);

Status cpu_toolchain(Arena *arena, Isa isa, const Toolchain **toolchain, Error *error);

#endif
