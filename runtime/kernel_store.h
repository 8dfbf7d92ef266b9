/* Compiled kernels, found by their text, so that a kernel that many plans have is compiled once.
 *
 *     store_request(store, toolchain, cache, plan);           for each plan: queues what is missing
 *     store_compile(store, error);                            all of that, on several cores
 *     store_load(store, toolchain, cache, plan, ...);         for each plan: gives its functions
 *
 * The first two are optional, since store_load compiles whatever is still missing. One thread at a
 * time may use a store. Functions may bail. */
#ifndef RUNTIME_KERNEL_STORE_H
#define RUNTIME_KERNEL_STORE_H

#include "codegen/plan/plan.h"
#include "runtime/cache.h"

/* How a device's kernels are compiled and loaded. Every function is given `compiler.context`. */
typedef struct {
    Compiler compiler;  /* `compile` is called by several threads at once */
    size_t stack_bytes; /* that such a thread needs, or 0 for the usual amount */
    int device;         /* a loaded program serves only one */

    /* The program stays loaded until the arena is freed. */
    Status (*load)(const void *context, Arena *arena, Bytes program, void **handle, Error *error);
    Status (*find)(const void *context, void *handle, const char *name, void **function,
                   Error *error);
} Toolchain;

typedef struct KernelStore KernelStore;

/* Its kernels last until the arena is freed. */
KernelStore *store_new(Arena *arena);

/* The store of the whole process, whose kernels are never unloaded. Other threads wait until it is
 * released, which also drops any requests. A forked child starts with an empty one. It is NULL if
 * memory has run out, and must be released even then. Neither function bails. */
KernelStore *store_acquire_shared(void);
void store_release_shared(void);

/* The toolchain, the cache and the plan must last until the requests are compiled or dropped. */
void store_request(KernelStore *store, const Toolchain *toolchain, const Cache *cache,
                   const Plan *plan);

/* Returns the first failure. The kernels that were in the same program are then still missing. */
Status store_compile(KernelStore *store, Error *error);

/* Fills in `functions` by index, except for the decoding kernels. Adds to `cache->compiled`. */
Status store_load(KernelStore *store, const Toolchain *toolchain, Cache *cache, const Plan *plan,
                  void **functions, Error *error);

#endif
