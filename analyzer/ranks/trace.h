/* The collectives that one rank issues, in order, with the run-time branches and loops round them.
 * record.h writes a trace, and match.h compares those of all the ranks. */
#ifndef ANALYZER_RANKS_TRACE_H
#define ANALYZER_RANKS_TRACE_H

#include "analyzer/finding.h"
#include "analyzer/ranks/groups.h"

typedef enum {
    EVENT_COLLECTIVE,
    EVENT_IF,
    EVENT_ELSE,
    EVENT_LOOP,
    EVENT_END,
    EVENT_SEND,
    EVENT_RECV,
} EventKind;

/* It is read after its rank's run has been freed, so all that it points to must last longer. */
typedef struct {
    EventKind kind;
    const Site *site;

    /* Of a collective, the dt_rank whose value last decided a branch. Of a run-time branch or
     * loop, the dt_rank or dt_per_rank that lets ranks disagree on its condition. Or NULL. */
    const Site *cause;
    const Size *condition; /* NULL if it depends on tensors */
    const Size *trip;      /* of a loop */

    Op op;
    DType dtype; /* DT_NO_DTYPE for a barrier, and after an error */
    Shape shape;
    const Site *uneven; /* the dt_per_rank that the shape mentions */
    dt_reduction reduction;
    GroupFormula *group; /* with the root; NULL for a barrier */
    const Site *origin;  /* of the dtype */
    const char *origin_text;

    /* Of a send or recv, which has no `op`. See messages.h. */
    int peer, tag;
    bool is_async, is_size_guessed;
} Event;

static inline bool event_is_message(const Event *event) {
    return event->kind == EVENT_SEND || event->kind == EVENT_RECV;
}

typedef struct {
    ARRAY(Event) events;
    bool incomplete; /* an error kept some of the model from being followed */

    /* Where a traced program first asked for its rank, or NULL. Its branches on the rank were
     * taken before the builder saw them, so its events have no `cause`. */
    const Site *rank_query;
} Trace;

#endif
