/* Launches kernels/strided_copy.cu. */
#include "runtime/cuda/calls/strided_copy.h"

#include "base/integer.h"
#include "runtime/cuda/template.h"

extern const char kernels_strided_copy[];

enum { THREADS = 256, MAX_BLOCKS = 1 << 20 };

Status cuda_copy_strided(Backend *backend, const StridedCopy *copy, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    CUfunction function;
    TRY(cuda_template(cuda, kernels_strided_copy, "", "strided_copy", &function, error));
    StridedCopy parameter = *copy;
    int64_t count = 1;
    for (int64_t i = 0; i < copy->rank; i++)
        count *= copy->axes[i].size;
    CudaLaunch launch = {{smaller(divide_up(count, THREADS), MAX_BLOCKS)}, {THREADS}};
    return cuda_launch(cuda, function, launch, (void *[]){&parameter, &count}, error);
}
