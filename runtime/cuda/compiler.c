#include "runtime/cuda/compiler.h"

#include <dlfcn.h>
#include <string.h>

#include "base/library.h"
#include "base/text.h"
#include "runtime/cuda/abi/nvrtc.h"

// clang-format off
#define NVRTC_FUNCTIONS(X) \
    X(nvrtcVersion) X(nvrtcGetErrorString) X(nvrtcGetNumSupportedArchs) X(nvrtcGetSupportedArchs) \
    X(nvrtcCreateProgram) X(nvrtcDestroyProgram) X(nvrtcCompileProgram) \
    X(nvrtcGetProgramLogSize) X(nvrtcGetProgramLog) X(nvrtcGetPTXSize) X(nvrtcGetPTX) \
    X(nvrtcGetCUBINSize) X(nvrtcGetCUBIN)
// clang-format on

struct CudaCompiler {
    NVRTC_FUNCTIONS(LIBRARY_MEMBER)
    Strings options;
    const char *identity, *version;
};

static Status check(const CudaCompiler *nvrtc, nvrtcResult result, Error *error) {
    if (result == NVRTC_SUCCESS)
        return DTYPEC_OK;
    return FAIL(error, DTYPEC_BACKEND_ERROR, "NVRTC failed: %s",
                nvrtc->nvrtcGetErrorString(result));
}

/* NVRTC opens this by its bare name, and so finds it only on the loader's path or already loaded.
 * If that fails here, NVRTC will say so. */
static void load_builtins(Arena *arena, const CudaCompiler *nvrtc) {
    const char *name = arena_format(arena, "libnvrtc-builtins.so.%s", nvrtc->version);
    (void)dlopen(file_beside(arena, library_path(nvrtc), name), RTLD_LAZY | RTLD_LOCAL);
}

/* ---- Options ------------------------------------------------------------------------------ */

/* A driver loads machine code from any NVRTC of its major version, but PTX only from an NVRTC that
 * is no newer than itself. So PTX is used only for a GPU that NVRTC does not know, whose driver
 * must then be the newer of the two. It targets the newest architecture before that GPU's. */
static Status choose_target(Arena *arena, CudaCompiler *nvrtc, int arch, Error *error) {
    int count, nearest = 0;
    TRY(check(nvrtc, nvrtc->nvrtcGetNumSupportedArchs(&count), error));
    int *known = NEW_ARRAY(arena, int, count + 1);
    TRY(check(nvrtc, nvrtc->nvrtcGetSupportedArchs(known), error));
    for (int i = 0; i < count; i++)
        nearest = known[i] <= arch && known[i] > nearest ? known[i] : nearest;
    if (!nearest)
        return FAIL(error, DTYPEC_UNAVAILABLE,
                    "sm_%d is too old for this NVRTC, which starts at sm_%d", arch, known[0]);
    const char *kind = nearest == arch ? "sm" : "compute";
    PUSH(arena, &nvrtc->options, arena_format(arena, "--gpu-architecture=%s_%d", kind, nearest));
    if (nearest == arch)
        PUSH(arena, &nvrtc->options, "--ptxas-options=-v");
    return DTYPEC_OK;
}

Status cuda_compiler_open(Arena *arena, int arch, CudaVersions versions, CudaCompiler **compiler,
                          Error *error) {
#define ROW(function) LIBRARY_ROW(CudaCompiler, function)
    static const LibraryFunction functions[] = {NVRTC_FUNCTIONS(ROW)};
    CudaCompiler *nvrtc = *compiler = NEW(arena, CudaCompiler);
    Status status =
        nvidia_load(arena, NVIDIA_NVRTC, versions, functions, COUNT_OF(functions), nvrtc, error);
    if (status) {
        error_prefix(error, "compiling for sm_%d needs NVRTC: ", arch);
        return status;
    }

    int major, minor;
    TRY(check(nvrtc, nvrtc->nvrtcVersion(&major, &minor), error));
    nvrtc->version = arena_format(arena, "%d.%d", major, minor);
    load_builtins(arena, nvrtc);
    TRY(choose_target(arena, nvrtc, arch, error));
    PUSH(arena, &nvrtc->options, "--std=c++17");
    PUSH(arena, &nvrtc->options, "--fmad=false"); /* every op rounds its result */
    PUSH(arena, &nvrtc->options, "--disable-warnings");
    /* NVRTC's own cache would repeat ours, and would start the driver. */
    if (major * 100 + minor >= 1209)
        PUSH(arena, &nvrtc->options, "--no-cache");

    Text identity = {arena};
    text_format(&identity, "NVRTC %s", nvrtc->version);
    for (int i = 0; i < nvrtc->options.count; i++)
        text_format(&identity, " %s", nvrtc->options.items[i]);
    nvrtc->identity = identity.bytes;
    return DTYPEC_OK;
}

void cuda_compiler_define(Arena *arena, CudaCompiler *compiler, const char *macro) {
    const char *option = arena_format(arena, "-D%s", macro);
    PUSH(arena, &compiler->options, option);
    compiler->identity = arena_format(arena, "%s %s", compiler->identity, option);
}

LibraryFacts cuda_compiler_facts(const CudaCompiler *compiler) {
    return (LibraryFacts){compiler->version, library_path(compiler)};
}

/* ---- Compiling ---------------------------------------------------------------------------- */

typedef struct {
    const CudaCompiler *nvrtc;
    nvrtcProgram handle;
} Compilation;

/* What the cache keeps starts with this, and goes on with the three parts in order. */
typedef struct {
    size_t cubin, ptx, log; /* lengths; the texts' include a NUL */
} Lengths;

enum { HEADER_BYTES = 32 }; /* which keeps the CUBIN aligned */

static void destroy(void *resource) {
    Compilation *compilation = resource;
    (void)compilation->nvrtc->nvrtcDestroyProgram(&compilation->handle);
}

static Status collect(const Compilation *done, Arena *arena, bool compiled, Bytes *packed,
                      Error *error) {
    const CudaCompiler *nvrtc = done->nvrtc;
    Lengths lengths = {0};
    TRY(check(nvrtc, nvrtc->nvrtcGetProgramLogSize(done->handle, &lengths.log), error));
    if (compiled) {
        TRY(check(nvrtc, nvrtc->nvrtcGetCUBINSize(done->handle, &lengths.cubin), error));
        TRY(check(nvrtc, nvrtc->nvrtcGetPTXSize(done->handle, &lengths.ptx), error));
    }
    size_t length = HEADER_BYTES + lengths.cubin + lengths.ptx + lengths.log + 1;
    char *bytes = NEW_ARRAY(arena, char, length);
    char *cubin = bytes + HEADER_BYTES, *ptx = cubin + lengths.cubin, *log = ptx + lengths.ptx;
    memcpy(bytes, &lengths, sizeof lengths);
    *packed = (Bytes){bytes, length};

    TRY(check(nvrtc, nvrtc->nvrtcGetProgramLog(done->handle, log), error));
    if (!compiled)
        return FAIL(error, DTYPEC_BACKEND_ERROR, "NVRTC could not compile the kernels:\n%s", log);
    if (lengths.cubin)
        TRY(check(nvrtc, nvrtc->nvrtcGetCUBIN(done->handle, cubin), error));
    return check(nvrtc, nvrtc->nvrtcGetPTX(done->handle, ptx), error);
}

static Status compile(const void *context, Arena *arena, const char *source, Bytes *packed,
                      Error *error) {
    const CudaCompiler *nvrtc = context;
    Compilation *compilation = NEW(arena, Compilation);
    compilation->nvrtc = nvrtc;
    TRY(check(nvrtc,
              nvrtc->nvrtcCreateProgram(&compilation->handle, source, "kernels.cu", 0, NULL, NULL),
              error));
    arena_defer(arena, destroy, compilation);
    nvrtcResult result =
        nvrtc->nvrtcCompileProgram(compilation->handle, nvrtc->options.count, nvrtc->options.items);
    return collect(compilation, arena, result == NVRTC_SUCCESS, packed, error);
}

Compiler cuda_as_compiler(const CudaCompiler *compiler) {
    return (Compiler){compiler->identity, compile, compiler};
}

bool cuda_unpack(Bytes packed, CudaProgram *program) {
    Lengths lengths = {0};
    if (packed.length > HEADER_BYTES)
        memcpy(&lengths, packed.bytes, sizeof lengths);
    if (lengths.cubin >= packed.length || lengths.ptx >= packed.length ||
        HEADER_BYTES + lengths.cubin + lengths.ptx >= packed.length)
        return false;
    const char *cubin = packed.bytes + HEADER_BYTES;
    *program = (CudaProgram){
        {cubin, lengths.cubin}, cubin + lengths.cubin, cubin + lengths.cubin + lengths.ptx};
    return true;
}

Status cuda_compile(const CudaCompiler *compiler, Arena *arena, Cache *cache, const char *source,
                    CudaProgram *program, Error *error) {
    Compiler nvrtc = cuda_as_compiler(compiler);
    Bytes packed;
    TRY(cache_compile(cache, arena, &nvrtc, source, &packed, error));
    if (!cuda_unpack(packed, program))
        return FAIL(error, DTYPEC_BACKEND_ERROR, "the kernel cache holds a foreign entry: empty %s",
                    cache->folder);
    return DTYPEC_OK;
}

bool cuda_is_compiled(const CudaCompiler *compiler, Arena *arena, const Cache *cache,
                      const char *source) {
    return cache_has_program(cache, arena, compiler->identity, source);
}
