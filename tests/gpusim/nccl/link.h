/* Joins the ranks of a communicator, which may be threads or processes on this host. Rank 0 relays
 * everything, over abstract Unix sockets: they leave no file behind, and close when a rank dies. */
#ifndef GPUSIM_NCCL_LINK_H
#define GPUSIM_NCCL_LINK_H

#include <nccl.h>
#include <stdbool.h>
#include <stddef.h>

struct link {
    int rank, count;
    int *sockets;      /* by rank; -1 where there is none */
    char problem[128]; /* why the last call returned false */
};

void link_make_id(ncclUniqueId *id);

/* Waits for the other ranks. link_close is due whatever it returns. */
bool link_open(struct link *link, const ncclUniqueId *id, int rank, int count);
void link_close(struct link *link);

/* `all` has `size` bytes for each rank, with this rank's filled in. Fills in the others'. */
bool link_share(struct link *link, void *all, size_t size);

#endif
