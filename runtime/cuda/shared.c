/* A list that only grows, and so needs no lock. If two threads miss the same entry at once, both
 * add one, and either serves. */
#include "runtime/cuda/shared.h"

#include <stdatomic.h>
#include <string.h>

#include "base/hash.h"
#include "base/memory.h"

typedef struct Entry {
    struct Entry *next;
    CUdevice device;
    Digest key; /* of a module's compiler and source. It is empty for the stream */
    void *handle;
} Entry;

static Entry *_Atomic entries;

static void *find(const Cuda *cuda, const Digest *key) {
    for (const Entry *entry = entries; entry; entry = entry->next)
        if (entry->device == cuda->device && !strcmp(entry->key.hex, key->hex))
            return entry->handle;
    return NULL;
}

/* An entry keeps the context alive, which would otherwise go with the last executable. */
static Status add(const Cuda *cuda, const Digest *key, void *handle, Error *error) {
    Entry *entry = memory_allocate(sizeof *entry);
    if (!entry)
        return FAIL(error, DTYPEC_OUT_OF_MEMORY, "out of memory");
    Status status = CALL(cuDevicePrimaryCtxRetain, &(CUcontext){NULL}, cuda->device);
    if (status) {
        memory_free(entry);
        return status;
    }
    *entry = (Entry){entries, cuda->device, *key, handle};
    while (!atomic_compare_exchange_weak(&entries, &entry->next, entry))
        continue;
    return DTYPEC_OK;
}

Status cuda_shared_stream(Cuda *cuda, CUstream *stream, Error *error) {
    const Digest key = {""};
    CUstream found = find(cuda, &key);
    if (!found) {
        TRY(CALL(cuStreamCreate, &found, CU_STREAM_NON_BLOCKING));
        Status status = add(cuda, &key, found, error);
        if (status) {
            (void)cuda->driver.cuStreamDestroy(found);
            return status;
        }
    }
    *stream = found;
    return DTYPEC_OK;
}

/* Loading is no work on a stream, and `enter` has put the thread in the relaxed capture mode. The
 * CUDA runtime loads its own kernels in the middle of a capture too, at their first launch. */
Status cuda_shared_module(Cuda *cuda, const char *source, CUmodule *module, Error *error) {
    const char *identity = cuda_as_compiler(cuda->compiler).identity;
    Digest parts[] = {hash_digest(identity, strlen(identity)), hash_digest(source, strlen(source))};
    Digest key = hash_digest(parts, sizeof parts);
    if ((*module = find(cuda, &key)))
        return DTYPEC_OK;
    TRY(cuda_compile_and_load(cuda, source, module, error));
    Status status = add(cuda, &key, *module, error);
    if (status)
        (void)cuda->driver.cuModuleUnload(*module);
    return status;
}
