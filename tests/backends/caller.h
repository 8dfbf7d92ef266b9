/* The caller of an executable: it owns memory on a device, and puts tensors there with any strides.
 * Every byte round a tensor and between its elements is a guard, which must stay as it is. */
#ifndef TESTS_BACKENDS_CALLER_H
#define TESTS_BACKENDS_CALLER_H

#include <dtypec/executable.h>

#include "runtime/backend.h"
#include "tests/support/random.h"

/* It and all its memory last as long as the arena. It aborts if the device fails. */
typedef struct {
    Arena *arena;
    dtypec_device device;
    Backend *backend;
    ARRAY(char *) allocations;
} Caller;

Caller *caller_new(Arena *arena, dtypec_device device);

/* Sets the `struct_size` and the device of the options. */
Status caller_compile(Caller *caller, const Graph *graph, dtypec_executable_options options,
                      dtypec_executable **executable, Error *error);

/* All zeros is dense, row-major and aligned. */
typedef struct {
    int shuffle;                 /* which order the axes lie in; 1 exchanges the last two */
    int padding[MAX_RANK];       /* elements added to each axis's stride */
    unsigned flipped, broadcast; /* a bit for each axis with a negative stride, or 0 */
    int misalignment;            /* in bytes */
} Spacing;

Spacing random_spacing(Random *random, bool may_broadcast);

typedef struct {
    dtypec_view view;
    char *memory, *image; /* on the device, and what was put there */
    size_t bytes;
} Placed;

/* If the tensor has no data, its elements are filled like the guards. Along a broadcast axis, the
 * last element wins. */
Placed caller_place(Caller *caller, const Tensor *tensor, Spacing spacing);

/* Its elements as they are now, or no dtype if a guard has changed. */
Tensor caller_read(Caller *caller, const Placed *placed);

/* Misaligned, and full of NaN, or on the simulator not written at all. */
Placed caller_workspace(Caller *caller, size_t bytes);
bool workspace_is_guarded(Caller *caller, const Placed *workspace);

#endif
