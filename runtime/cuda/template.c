#include "runtime/cuda/template.h"

#include <string.h>

#include "runtime/cuda/shared.h"

extern const char kernels_types[], kernels_scalar[], kernels_cuda[];

typedef struct {
    const char *source, *settings;
    CUmodule module;
} Instance;

struct CudaTemplates {
    ARRAY(Instance) instances;
    Map places;
    char *counters;
};

static struct CudaTemplates *templates_of(Cuda *cuda) {
    if (!cuda->templates) {
        cuda->templates = NEW(cuda->arena, struct CudaTemplates);
        cuda->templates->places = (Map){cuda->arena};
    }
    return cuda->templates;
}

const char *cuda_template_program(Arena *arena, const char *source, const char *settings) {
    return arena_format(arena, "%s\n%s\n%s\n%s\n%s", kernels_types, kernels_cuda, kernels_scalar,
                        settings, source);
}

static Status find_module(Cuda *cuda, const char *source, const char *settings, CUmodule *module,
                          Error *error) {
    for (int i = 0; i < templates_of(cuda)->instances.count; i++) {
        const Instance *known = &cuda->templates->instances.items[i];
        *module = known->module;
        if (known->source == source && !strcmp(known->settings, settings))
            return DTYPEC_OK;
    }
    Instance instance = {source, arena_format(cuda->arena, "%s", settings)};
    Arena *scratch = arena_child(cuda->arena);
    const char *program = cuda_template_program(scratch, source, settings);
    Status status = cuda->is_shared ? cuda_shared_module(cuda, program, &instance.module, error)
                                    : cuda_load_module(cuda, program, &instance.module, error);
    arena_free(scratch);
    if (status == DTYPEC_OK)
        PUSH(cuda->arena, &cuda->templates->instances, instance);
    *module = instance.module;
    return status;
}

Status cuda_template(Cuda *cuda, const char *source, const char *settings, const char *name,
                     CUfunction *function, Error *error) {
    CUmodule module;
    TRY(find_module(cuda, source, settings, &module, error));
    return CALL(cuModuleGetFunction, function, module, name);
}

CUfunction *cuda_template_place(Cuda *cuda, const void *key, size_t length) {
    Map *places = &templates_of(cuda)->places;
    CUfunction *place = map_get(places, key, length);
    if (!place)
        map_put(places, key, length, place = NEW(cuda->arena, CUfunction));
    return place;
}

/* Runs on different streams must not share them, and a workspace holds nothing between runs. */
static Status counters_in_workspace(Backend *backend, size_t bytes, char **address, Error *error) {
    TRY(scratch_take(backend->scratch, SCRATCH_COUNTERS, bytes, address, error));
    if (!backend->scratch->has_cleared_counters)
        TRY(backend->clear(backend, *address, bytes, error));
    backend->scratch->has_cleared_counters = true;
    return DTYPEC_OK;
}

Status cuda_counters(Cuda *cuda, char **address, Error *error) {
    Backend *backend = &cuda->backend;
    size_t bytes = CUDA_COUNTERS * sizeof(uint32_t);
    if (backend->scratch)
        return counters_in_workspace(backend, bytes, address, error);
    if (!templates_of(cuda)->counters) {
        TRY(backend->allocate(backend, bytes, address, error));
        Status status = backend->clear(backend, *address, bytes, error);
        if (status) {
            backend->release(backend, *address);
            return status;
        }
        cuda->templates->counters = *address;
    }
    *address = cuda->templates->counters;
    return DTYPEC_OK;
}

void cuda_templates_close(Cuda *cuda) {
    if (cuda->templates && cuda->templates->counters)
        cuda->backend.release(&cuda->backend, cuda->templates->counters);
    if (!cuda->templates || cuda->is_shared)
        return;
    for (int i = 0; i < cuda->templates->instances.count; i++)
        (void)cuda->driver.cuModuleUnload(cuda->templates->instances.items[i].module);
}
