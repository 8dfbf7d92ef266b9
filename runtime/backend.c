#include "runtime/backend.h"

Status scratch_take(Scratch *scratch, ScratchKind kind, size_t bytes, char **address,
                    Error *error) {
    if (scratch->is_dry_run && bytes > scratch->bytes[kind]) {
        scratch->bytes[kind] = bytes;
        scratch->addresses[kind] = DRY_RUN_ADDRESS;
    }
    if (bytes > scratch->bytes[kind])
        return FAIL(error, DTYPEC_BACKEND_ERROR,
                    "a step wants %zu bytes of scratch memory, but asked for %zu when it was "
                    "prepared",
                    bytes, scratch->bytes[kind]);
    *address = scratch->addresses[kind];
    return DTYPEC_OK;
}
