/* What code is generated for. */
#ifndef CODEGEN_TARGET_H
#define CODEGEN_TARGET_H

#include <stdbool.h>

typedef struct {
    bool cuda;
    int arch;               /* on CUDA: 90 for sm_90 */
    bool has_bf16_products; /* on the CPU: see runtime/cpu_avx512.h */
} Target;

#endif
