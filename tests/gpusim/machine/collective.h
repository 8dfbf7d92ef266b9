/* Instructions that threads execute together: barriers, shuffles, votes and reductions. */
#ifndef GPUSIM_MACHINE_COLLECTIVE_H
#define GPUSIM_MACHINE_COLLECTIVE_H

#include "machine/warp.h"

/* For when no warp of the block can run. True if all the threads stood at one barrier and may now
 * go on; false if all have exited, or if they disagree, which fails the launch. */
bool release_barrier(struct launch *launch);

#endif
