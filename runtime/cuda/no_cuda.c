/* Stands in for the CUDA back end in a build that did not find NVIDIA's headers. */
#include "runtime/cuda/compiler.h"
#include "runtime/cuda/inventory.h"

static Status refuse(Error *error) {
    return FAIL(error, DTYPEC_UNAVAILABLE,
                "this dtypec was built without CUDA: ./dev build fetches what that needs");
}

Status cuda_open(Arena *arena, int ordinal, void *stream, Backend **backend, Error *error) {
    (void)arena, (void)ordinal, (void)stream, (void)backend;
    return refuse(error);
}

Status cuda_compiler_open(Arena *arena, int arch, CudaVersions versions, CudaCompiler **compiler,
                          Error *error) {
    (void)arena, (void)arch, (void)versions, (void)compiler;
    return refuse(error);
}

Status cuda_compile(const CudaCompiler *compiler, Arena *arena, Cache *cache, const char *source,
                    CudaProgram *program, Error *error) {
    (void)compiler, (void)arena, (void)cache, (void)source, (void)program;
    return refuse(error);
}

Status cuda_describe_driver(Arena *arena, DriverFacts *facts, Error *error) {
    (void)arena, (void)facts;
    return refuse(error);
}

Status cuda_describe_library(Arena *arena, NvidiaLibrary library, CudaVersions versions,
                             LibraryFacts *facts, Error *error) {
    (void)arena, (void)library, (void)versions, (void)facts;
    return refuse(error);
}

Status cuda_identify(Backend *backend, Feature feature, Text *identity, Error *error) {
    (void)backend, (void)feature, (void)identity;
    return refuse(error);
}

void cuda_start_probing(Backend *backend) {
    (void)backend;
}

bool cuda_has_faulted(Backend *backend) {
    (void)backend;
    return false;
}
