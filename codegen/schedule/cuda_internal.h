/* Shared by the files that make a schedule, write it out, and size its launches. */
#ifndef CODEGEN_SCHEDULE_CUDA_INTERNAL_H
#define CODEGEN_SCHEDULE_CUDA_INTERNAL_H

#include "codegen/schedule/cuda.h"

enum { WARP = 32, SECTOR_BYTES = 32, LARGEST_TEAM = 512 };

/* A launch of fewer elements is over too soon to be worth compiling a variant for. */
enum { LARGE_LAUNCH = 1 << 15 };

/* The largest index that 32 bits serve for, with room for threads that run past the end. */
#define MAX_NARROW_INDEX 0x1p30

/* Each adds the variants of one layout. add_tile_schedules adds none unless the kernel
 * transposes. */
void add_tile_schedules(const Kernel *kernel, Schedules *schedules);
void add_row_schedules(Schedule vectors, Schedules *schedules);

/* A tile's layout in shared memory: which axis is contiguous, and the pitch of a staged load, in
 * elements. Neither traversal may cause bank conflicts. For single elements, a pitch of an odd
 * number of words avoids them. For vectors, banked() in kernels/cuda.cuh pads the addresses. */
bool tile_is_across_inner(const TileShape *tiling);
int tile_pitch(const TileShape *tiling, const Instruction *load);
bool tile_is_banked(const TileShape *tiling);

/* Switches to LAYOUT_SLABS, if that would fetch fewer sectors. */
void use_slabs(Schedule *schedule);

/* Adds a guard that `size` is in [min, max], unless it always is. False if it never is. */
bool schedule_guard(Schedule *schedule, const Size *size, int64_t min, int64_t max);
void schedule_guard_assumed(Schedule *schedule, const Lanes *lanes);

/* Makes it a lazy variant, guarded to large launches. False if no launch is large enough. */
bool schedule_for_large_launches(Schedule *schedule);

#endif
