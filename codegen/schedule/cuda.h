/* How a kernel's elements are dealt to CUDA's threads. */
#ifndef CODEGEN_SCHEDULE_CUDA_H
#define CODEGEN_SCHEDULE_CUDA_H

#include "codegen/schedule/cuda_lanes.h"
#include "codegen/schedule/passes.h"

enum { BLOCK_THREADS = 256 };

typedef enum {
    LAYOUT_VECTORS, /* a thread for each vector */
    LAYOUT_ROWS,    /* a team of threads for each row, which takes its vectors in turn */
    LAYOUT_SERIAL,  /* a thread for each row */
    LAYOUT_TILES,   /* a block for each tile, which it transposes in shared memory */
    LAYOUT_SLABS,   /* a block for each slab of short rows, which it has in shared memory */
} Layout;

/* How a block goes through its tile along one of the two axes. */
typedef enum {
    WALK_VECTORS, /* lines start on sectors, and a thread takes a vector */
    WALK_LINES,   /* they start anywhere, and a warp takes a line, from the sector that it starts in
                   */
    WALK_WHOLE,   /* the axis is short and the tile has all of it, so lines are taken as one run */
} Walk;

typedef struct {
    Walk walk;
    const Size *extent;
    int length;                /* the most of the axis that a tile has */
    const Lanes *lanes;        /* along it */
    const Instruction *anchor; /* the load or store whose sectors are followed */
} TileAxis;

typedef struct {
    TileAxis across, along; /* those of the staged loads, and of the stores */
    Instructions staged;
} TileShape;

/* A tensor of which a block has some rows in shared memory. */
typedef struct {
    const Instruction *access; /* any of those to it */
    int pitch;                 /* elements in a row */
    int before, after;         /* elements beyond the block's own rows, which a window reaches */
} Slab;

typedef ARRAY(Slab) Slabs;

/* What a variant asks of a size that is known only at run time. */
typedef struct {
    const Size *size;
    int64_t min, max;
    int factor;
} SizeGuard;

/* An index goes no further than the sum of such terms, up to one that `is_last`. */
typedef struct {
    const Size *stride, *extent;
    bool is_last;
} IndexSpan;

typedef struct {
    Layout layout;
    int width;                  /* elements in a vector */
    const Size *rows, *columns; /* those of its lanes' kernel, which may be a rearranged one */
    const Lanes *lanes;         /* only until it is kept */

    /* A row's vectors start where the anchor reaches a sector. What is left over at its two ends,
     * a warp's worth at most, is taken an element at a time. */
    bool is_peeled;

    const Size *row_threads; /* for LAYOUT_VECTORS */
    int slots; /* vectors that a thread takes at a time, of a team's or a peeled row */

    /* For LAYOUT_ROWS. */
    bool is_persistent; /* its slots are all of its share, and stay in registers between sweeps */
    int passes;         /* if not 0, several blocks share a row, and each pass is a launch */
    int reductions;     /* for each of which a block then leaves its partial result in memory */

    TileShape tiling; /* for LAYOUT_TILES */

    /* For LAYOUT_SLABS. */
    Slabs slabs;
    int slab_rows;

    bool is_lazy; /* most sessions never launch it, so it is compiled when one first does */
    ARRAY(SizeGuard) guards;
    ARRAY(IndexSpan)
    index_spans; /* those that may be too much for 32 bits: the emitter finds them */
} Schedule;

typedef ARRAY(Schedule) Schedules;

/* Best first. Sizes that are known only at run time may call for several; the last one suits
 * whatever the others do not. */
Schedules schedules_for(const Kernel *kernel);

/* Moves what a launch needs of it out of the kernel's arena. */
void schedule_keep(Arena *arena, Schedule *schedule);

/* ---- At run time. `symbols` holds the run's sizes. ------------------------------------------- */

bool schedule_suits(const Schedule *schedule, const int64_t *symbols);

/* The size of a row's team: a power of two. */
int schedule_team(const Schedule *schedule, int64_t columns);

typedef struct {
    int64_t blocks;
    int block_x, block_y;
    int split_rows; /* if not 0, the grid's height: each of so many rows has all those blocks */
    bool is_wide;   /* its indices need 64 bits */
} Geometry;

Geometry schedule_geometry(const Schedule *schedule, const int64_t *symbols);

#endif
