#include "runtime/cuda/toolchain.h"

static Status compile(const void *context, Arena *arena, const char *source, Bytes *packed,
                      Error *error) {
    Compiler nvrtc = cuda_as_compiler(((const Cuda *)context)->compiler);
    return nvrtc.compile(nvrtc.context, arena, source, packed, error);
}

/* Only the process's store holds modules, and it keeps them to the end. Each has a reference to the
 * context, which would otherwise be destroyed with the last executable. */
static Status load(const void *context, Arena *arena, Bytes packed, void **handle, Error *error) {
    (void)arena;
    const Cuda *cuda = context;
    CudaProgram program;
    if (!cuda_unpack(packed, &program))
        return FAIL(error, DTYPEC_BACKEND_ERROR, "the kernel cache holds a foreign entry");
    CUmodule module;
    TRY(cuda_load_program(cuda, &program, &module, error));
    Status status = CALL(cuDevicePrimaryCtxRetain, &(CUcontext){NULL}, cuda->device);
    if (status)
        (void)cuda->driver.cuModuleUnload(module);
    else
        *handle = module;
    return status;
}

static Status find(const void *context, void *handle, const char *name, void **function,
                   Error *error) {
    const Cuda *cuda = context;
    CUfunction found;
    TRY(CALL(cuModuleGetFunction, &found, handle, name));
    *function = found;
    return DTYPEC_OK;
}

Status cuda_find_toolchain(Backend *backend, const Toolchain **toolchain, Error *error) {
    (void)error;
    Cuda *cuda = (Cuda *)backend;
    Toolchain made = {{cuda_as_compiler(cuda->compiler).identity, compile, cuda},
                      CUDA_COMPILER_STACK_BYTES,
                      cuda->device,
                      load,
                      find};
    *toolchain = arena_copy(cuda->arena, &made, sizeof made);
    return DTYPEC_OK;
}
