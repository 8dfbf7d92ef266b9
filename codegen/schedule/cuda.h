/* A CUDA schedule: how a kernel's elements are mapped to threads. The terms are:
 *
 * - vector: `width` neighbouring elements, which one thread loads or stores in one access. Each
 *   element is a "lane".
 * - team: the threads that reduce one row together, from a part of a warp to a whole block. Each
 *   thread is a "member".
 * - slot: one of the few vectors that a thread has in registers at a time.
 * - sector: the 32 aligned bytes in which a GPU fetches memory.
 * - slab: some consecutive rows of a tensor, which a block copies to or from shared memory.
 *
 * Sizes that are known only at run time may need several schedules. Each becomes a variant of the
 * kernel, with guards on the sizes, and a launch takes the first whose guards hold. */
#ifndef CODEGEN_SCHEDULE_CUDA_H
#define CODEGEN_SCHEDULE_CUDA_H

#include "codegen/schedule/cuda_lanes.h"
#include "codegen/schedule/passes.h"

enum { BLOCK_THREADS = 256 };

/* How threads are laid over the elements. It is unrelated to a tensor's layout in memory. */
typedef enum {
    LAYOUT_VECTORS, /* a thread for each vector */
    LAYOUT_ROWS,    /* a team for each row */
    LAYOUT_SERIAL,  /* a thread for each row */
    LAYOUT_TILES,   /* a block for each tile, which it transposes in shared memory */
    LAYOUT_SLABS,   /* a block for each slab of short rows */
} ThreadLayout;

/* How a block traverses its tile along one of the two axes. A "line" is a run along that axis. */
typedef enum {
    WALK_VECTORS, /* lines are aligned to sectors, and a thread takes a vector */
    WALK_LINES,   /* lines are unaligned: a warp takes one, from the start of its first sector */
    WALK_WHOLE,   /* the tile has the whole of a short axis, so its lines form one run */
} Walk;

typedef struct {
    Walk walk;
    const Size *extent;
    int length;                /* the tile's size on this axis */
    const Lanes *lanes;        /* along it */
    const Instruction *anchor; /* the load or store to whose sectors the threads are aligned */
} TileAxis;

typedef struct {
    TileAxis across, along; /* contiguous for the staged loads, and for the stores */
    Instructions staged;
} TileShape;

/* A tensor of which a block has some rows in shared memory. */
typedef struct {
    const Instruction *access; /* any of the kernel's accesses to it */
    int pitch;                 /* elements in a row */
    int before, after;         /* the halo: elements beyond the block's rows that a window reads */
} Slab;

typedef ARRAY(Slab) Slabs;

/* A variant's condition on a run-time size: it is in [min, max], and a multiple of `factor`. */
typedef struct {
    const Size *size;
    int64_t min, max;
    int factor;
} SizeGuard;

/* One term of an index's upper bound. The bound is the sum of stride * extent over consecutive
 * terms, up to one that `is_last`. */
typedef struct {
    const Size *stride, *extent;
    bool is_last;
} IndexSpan;

typedef struct {
    ThreadLayout layout;
    int width;                  /* elements in a vector */
    const Size *rows, *columns; /* those of `lanes->kernel`, which may be rearranged */
    const Lanes *lanes;         /* NULL after schedule_keep */

    /* Loop peeling, for unaligned rows. The vectors start at the first sector boundary of one
     * access, the anchor. The elements left over at both ends, at most 32, are done one at a
     * time. */
    bool is_peeled;

    const Size *row_threads; /* for LAYOUT_VECTORS */
    int slots;               /* for a team or a peeled row */

    /* For LAYOUT_ROWS. */
    bool is_persistent; /* the whole row stays in the team's registers between passes */
    int launches;       /* if not 0, several blocks share a row, with a launch for each pass */
    int reductions;     /* how many partial results each such block stores */

    TileShape tiling; /* for LAYOUT_TILES */

    /* For LAYOUT_SLABS. */
    Slabs slabs;
    int slab_rows;

    bool is_lazy; /* rarely needed, so it is compiled at its first launch */
    ARRAY(SizeGuard) guards;

    /* Bounds of the indices that may overflow 32 bits. Set by the emitter. */
    ARRAY(IndexSpan) index_spans;
} Schedule;

typedef ARRAY(Schedule) Schedules;

/* The kernel's schedules, best first. The last one accepts any sizes that the others do not. */
Schedules schedules_for(const Kernel *kernel);

/* Copies what a launch needs out of the kernel's arena. */
void schedule_keep(Arena *arena, Schedule *schedule);

/* ---- At run time. `symbols` holds the run's sizes. ---------------------------------------- */

bool schedule_suits(const Schedule *schedule, const int64_t *symbols);

/* The size of a row's team: a power of two. */
int schedule_team(const Schedule *schedule, int64_t columns);

typedef struct {
    int64_t blocks;
    int block_x, block_y;
    int split_rows; /* if not 0, the grid's height: each row gets all the `blocks` */
    bool is_wide;   /* its indices need 64 bits */
} Geometry;

Geometry schedule_geometry(const Schedule *schedule, const int64_t *symbols);

#endif
