/* Messages from one rank to another, as torch.distributed's send and recv pass them.
 *
 * They are the builder's own: no model file has them, and no graph that has them can run.
 *
 * The messages from one rank to another arrive in order, within a group and a tag. So the nth recv
 * takes the nth send, and the two must agree on the dtype and the number of elements:
 *
 *     rank 0:  send f16[4, 16] to 1
 *     rank 1:  recv f32[4, 16] from 0        the bytes of 64 halves are read as floats
 *
 * To find hangs, the ranks are played against each other. A recv waits for its send, and a
 * collective for its group. A send never waits, since NCCL buffers a small one. */
#ifndef ANALYZER_RANKS_MESSAGES_H
#define ANALYZER_RANKS_MESSAGES_H

#include "analyzer/typing/call.h"

/* Finds "send" and "recv". */
bool message_function_find(const char *name, ModelFunction *function);

bool trace_has_messages(const Trace *trace);

/* `traces` has one for each rank, and their collectives are known to match. */
void match_messages(Findings *findings, Arena *scratch, SizePool *sizes, const Trace *const *traces,
                    Groups *groups);

#endif
