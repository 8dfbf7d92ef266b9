#include "runtime/cuda/inventory.h"

#include <limits.h>
#include <stdlib.h>

#include "runtime/cuda/libraries/blas.h"
#include "runtime/cuda/libraries/cudnn.h"

extern const char kernel_digests[];

enum { COMMON_ARCH = 80 }; /* that every NVRTC knows */

Status cuda_describe_driver(Arena *arena, DriverFacts *facts, Error *error) {
    Cuda *cuda = NEW(arena, Cuda);
    TRY(cuda_load_driver(cuda, &facts->gpus, error));
    int version = cuda->driver_version;
    facts->library =
        (LibraryFacts){arena_format(arena, "for CUDA %d.%d", version / 1000, version % 1000 / 10),
                       library_path(&cuda->driver)};
    if (facts->gpus)
        TRY(cuda_find_gpu(cuda, 0, error));
    facts->versions = cuda->versions;
    return DTYPEC_OK;
}

Status cuda_describe_library(Arena *arena, NvidiaLibrary library, CudaVersions versions,
                             LibraryFacts *facts, Error *error) {
    Cuda *cuda = NEW(arena, Cuda);
    cuda->arena = arena;
    cuda->versions = versions;
    switch (library) {
    case NVIDIA_CUBLAS: return cuda_blas_load(cuda, facts, error);
    case NVIDIA_CUBLASLT: return cuda_blas_lt_load(cuda, facts, error);
    case NVIDIA_CUDNN: return cuda_cudnn_load(cuda, facts, error);
    default: break;
    }
    TRY(cuda_compiler_open(arena, COMMON_ARCH, versions, &cuda->compiler, error));
    *facts = cuda_compiler_facts(cuda->compiler);
    return DTYPEC_OK;
}

Status cuda_identify(Backend *backend, Feature feature, Text *identity, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    LibraryFacts library = {""};
    if (feature == FEATURE_GEMM_EPILOGUE)
        TRY(cuda_blas_lt_load(cuda, &library, error));
    else if (feature == FEATURE_CONVOLUTION)
        TRY(cuda_cudnn_load(cuda, &library, error));

    /* The driver's release, such as 580.65.06, is only in the name of its file. */
    char release[PATH_MAX];
    const char *driver = library_path(&cuda->driver);
    text_format(identity, "%s, %d multiprocessors\ndriver %d %s\nNVRTC %s\nlibrary %s\n%s",
                backend->name, cuda->multiprocessors, cuda->driver_version,
                realpath(driver, release) ? strrchr(release, '/') : "",
                cuda_compiler_facts(cuda->compiler).version, library.version, kernel_digests);
    return DTYPEC_OK;
}

void cuda_start_probing(Backend *backend) {
    ((Cuda *)backend)->is_probing = true;
}

void cuda_use_asserts(Backend *backend) {
    Cuda *cuda = (Cuda *)backend;
    cuda_compiler_define(cuda->arena, cuda->compiler, "DEVICE_ASSERTS");
}

/* Every call then fails, even one that has nothing to wait for. */
bool cuda_has_faulted(Backend *backend) {
    return backend->finish(backend, NULL) != DTYPEC_OK;
}
