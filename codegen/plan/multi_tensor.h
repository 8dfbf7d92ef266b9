/* Multi-tensor launches: independent elementwise kernels with one formula, such as an optimizer's
 * updates, share one function whatever their shapes, and run in one launch. multi_tensor.c finds
 * them, and emit/multi_tensor.h has the functions. */
#ifndef CODEGEN_PLAN_MULTI_TENSOR_H
#define CODEGEN_PLAN_MULTI_TENSOR_H

#include "codegen/schedule/cuda_decoding.h"

typedef struct {
    FusionGroup *group;
    ARRAY(Value *) tensors; /* that it loads or stores */
} LaunchMember;

/* It runs where its first member's root stands in the program. */
typedef struct MultiTensorLaunch {
    ARRAY(LaunchMember) members; /* at least two */
} MultiTensorLaunch;

/* After fusion: sets `launch` on each group that is a member of one. Kernels that a decoding launch
 * replaces are left alone. */
void find_multi_tensor_launches(const IrProgram *program, const DecodingLaunches *decoding);

#endif
