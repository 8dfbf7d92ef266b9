#include "runtime/cuda/nvidia.h"

#include <dlfcn.h>
#include <stdbool.h>
#include <stdlib.h>
#include <unistd.h>

#include "runtime/cuda/site_packages.h"

/* Where the build found each, if it did. */
#ifndef NVIDIA_LIBRARY_DIR
#define NVIDIA_LIBRARY_DIR NULL
#endif
#ifndef CUDNN_LIBRARY_DIR
#define CUDNN_LIBRARY_DIR NULL
#endif
#ifndef NCCL_LIBRARY_DIR
#define NCCL_LIBRARY_DIR NULL
#endif

enum { FIRST_ARCH_OF_CUDA_13 = 75 };

typedef struct {
    const char *stem;
    const char *package; /* under nvidia/. CUDA 13's own libraries share nvidia/cu13 instead */
    const char *wheel;   /* on PyPI, less any -cu12 or -cu13 */
    int version;         /* in the file's name, or 0 if that is CUDA's */
    const char *home;    /* a variable that may name its folder */
    const char *built_with;
} Library;

static const Library libraries[] = {
    [NVIDIA_NVRTC] = {"nvrtc", "cuda_nvrtc", "nvidia-cuda-nvrtc"},
    [NVIDIA_CUBLAS] = {"cublas", "cublas", "nvidia-cublas"},
    [NVIDIA_CUBLASLT] = {"cublasLt", "cublas", "nvidia-cublas"},
    [NVIDIA_CUDNN] = {"cudnn", "cudnn", "nvidia-cudnn", 9, "CUDNN_HOME", CUDNN_LIBRARY_DIR},
    [NVIDIA_NCCL] = {"nccl", "nccl", "nvidia-nccl", 2, "NCCL_HOME", NCCL_LIBRARY_DIR},
};

CudaVersions cuda_versions_for(int arch) {
    return (CudaVersions){OLDEST_CUDA, arch && arch < FIRST_ARCH_OF_CUDA_13 ? 12 : NEWEST_CUDA};
}

/* ---- Folders ------------------------------------------------------------------------------ */

static void add_installation(Arena *arena, Strings *folders, const char *root) {
    if (!root || !*root)
        return;
    PUSH(arena, folders, arena_format(arena, "%s/lib64", root));
    PUSH(arena, folders, arena_format(arena, "%s/lib", root));
}

static Strings list_folders(Arena *arena, const Library *library) {
    Strings folders = {0};
    const char *built_with = NVIDIA_LIBRARY_DIR;
    if (library->home)
        add_installation(arena, &folders, secure_getenv(library->home));
    if (built_with)
        PUSH(arena, &folders, built_with);
    add_installation(arena, &folders, secure_getenv("CUDA_HOME"));
    add_installation(arena, &folders, secure_getenv("CUDA_PATH"));
    add_installation(arena, &folders, "/usr/local/cuda");
    add_installation(arena, &folders, secure_getenv("CONDA_PREFIX"));
    Strings sites = site_packages_find(arena);
    for (int i = 0; i < sites.count; i++) {
        PUSH(arena, &folders, arena_format(arena, "%s/nvidia/cu13/lib", sites.items[i]));
        PUSH(arena, &folders,
             arena_format(arena, "%s/nvidia/%s/lib", sites.items[i], library->package));
    }
    if (library->built_with)
        PUSH(arena, &folders, library->built_with);
    return folders;
}

static bool holds(Arena *arena, const char *folder, const char *file) {
    return access(arena_format(arena, "%s/%s", folder, file), F_OK) == 0;
}

/* cuDNN and NCCL have one name for both versions of CUDA, and cannot be unloaded once tried. The
 * cuBLAS that was installed with them shows which they are for. */
static bool is_only_for_cuda_13(Arena *arena, const char *folder) {
    return (holds(arena, folder, "libcublas.so.13") || holds(arena, folder, "../../cu13")) &&
           !holds(arena, folder, "libcublas.so.12") &&
           !holds(arena, folder, "../../cublas/lib/libcublas.so.12");
}

/* ---- Loading ------------------------------------------------------------------------------ */

typedef struct {
    Arena *arena;
    const Library *library;
    CudaVersions versions;
    Strings files; /* its names, newest first */
    const LibraryFunction *functions;
    int count;
    void *table;
    Error unfit; /* why the first that was found would not do */
} Search;

static bool try_path(Search *search, const char *path) {
    return library_load((const char *[]){path, NULL}, search->functions, search->count,
                        search->table, search->unfit.status ? NULL : &search->unfit) == DTYPEC_OK;
}

static bool try_loader(Search *search, int flags) {
    for (int i = 0; i < search->files.count; i++)
        if (dlopen(search->files.items[i], RTLD_LAZY | RTLD_LOCAL | flags) &&
            try_path(search, search->files.items[i]))
            return true;
    return false;
}

static bool try_folders(Search *search) {
    Arena *arena = search->arena;
    Strings folders = list_folders(arena, search->library);
    for (int i = 0; i < folders.count; i++) {
        const char *folder = folders.items[i];
        if (search->versions.newest < 13 && is_only_for_cuda_13(arena, folder))
            continue;
        for (int j = 0; j < search->files.count; j++)
            if (holds(arena, folder, search->files.items[j]) &&
                try_path(search, arena_format(arena, "%s/%s", folder, search->files.items[j])))
                return true;
    }
    return false;
}

static Status explain_failure(const Search *search, Error *error) {
    const Library *library = search->library;
    int major = search->versions.newest;
    const char *reason = search->unfit.message;
    if (!search->unfit.status)
        reason = arena_format(search->arena, "%s%s%s was not found", search->files.items[0],
                              search->files.count > 1 ? " or " : "",
                              search->files.count > 1 ? search->files.items[1] : "");
    const char *suffix =
        library->version || major < 13 ? arena_format(search->arena, "-cu%d", major) : "";
    return FAIL(error, DTYPEC_UNAVAILABLE, "%s (pip install %s%s, or set %s)", reason,
                library->wheel, suffix, library->home ? library->home : "CUDA_HOME");
}

Status nvidia_load(Arena *arena, NvidiaLibrary which, CudaVersions versions,
                   const LibraryFunction *functions, int count, void *table, Error *error) {
    const Library *library = &libraries[which];
    Search search = {arena_child(arena), library, versions, {0}, functions, count, table};
    int version = library->version ? library->version : versions.newest;
    do
        PUSH(search.arena, &search.files,
             arena_format(search.arena, "lib%s.so.%d", library->stem, version));
    while (!library->version && --version >= versions.oldest);

    bool found = try_loader(&search, RTLD_NOLOAD) || try_loader(&search, 0) || try_folders(&search);
    Status status = found ? DTYPEC_OK : explain_failure(&search, error);
    arena_free(search.arena);
    return status;
}
