/* Tiles a CPU kernel whose loads are contiguous down the rows while its stores are contiguous along
 * the columns.
 *
 * A load that advances by one element from row to row is "staged": its part of the tile is
 * transposed with shuffles into a buffer that stays in the L1 cache, and the loops read rows of
 * that buffer. So a map or a norm that is fused with a transposition vectorises as it would alone.
 * For x[n, 96, 784] to [n, 784, 96], where row % 784 is contiguous in x:
 *
 *     for (Index top = tile.first_row, bottom; top < tile.end_row; top = bottom) {
 *         bottom = smaller(top + 64, tile.end_row);
 *         bottom = cut(top, bottom, until_carry(top, 784), 1);
 *         for (Index left = 0; left < 96; left += 128) {
 *             transpose(v0_tile[0], 128, &x[top / 784 * 75264 + top % 784 + left * 784], 784, ...);
 *             for (Index row = top, line = 0; row < bottom; row++, line++)
 *                 ... v0_tile[line][column - left] ...
 *
 * A strided load that cannot be staged still gains from the tiling, since each cache line that it
 * fetches serves many rows. */
#ifndef CODEGEN_SCHEDULE_CPU_TRANSPOSE_H
#define CODEGEN_SCHEDULE_CPU_TRANSPOSE_H

#include "codegen/fuse/kernel.h"

typedef struct {
    int height, width;   /* of a tile; 0 if the kernel transposes nothing */
    const Size *spacing; /* rows that are this far apart are neighbours in memory */
    Instructions loads;  /* that are staged */
    bool *staged;        /* the same, by instruction id */
} Transposition;

Transposition transposition_of(const Kernel *kernel);

/* The number of rows after which a staged load jumps in memory, or NULL if it never does. A tile
 * must not cross such a jump. */
const Size *transposition_cycle(const Kernel *kernel, const Instruction *load);

#endif
