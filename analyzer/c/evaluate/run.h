/* Evaluates one graph, in one configuration, on one rank. */
#ifndef ANALYZER_C_EVALUATE_RUN_H
#define ANALYZER_C_EVALUATE_RUN_H

#include "analyzer/c/evaluate/partition.h"
#include "analyzer/c/settings.h"
#include "analyzer/ranks/trace.h"

/* docs/limits.md states these. */
enum {
    MAX_STEPS = 20000000,
    MAX_RUN_MEGABYTES = 1024,
    MAX_CALL_DEPTH = 1000,
    MAX_NESTING = 20000,
};

/* The stack that a run needs at those limits, under a sanitizer too. */
enum { RUN_STACK_BYTES = 128 << 20 };

typedef struct {
    Arena *arena; /* for what nothing needs after the run */
    const CheckOptions *options;
    const TranslationUnit *program;
    const GraphEntry *entry;
    const TensorFile *weights; /* or NULL */
    Settings *settings;
    int world_size;
    size_t max_bytes; /* MAX_RUN_MEGABYTES, or a share of them */

    /* The run stands for all the ranks in the leader's class: see ranks.h. */
    int leader;
    Partition *partition;
    Groups *groups;

    Graph *graph;
    Findings *findings;
    Trace *trace;                /* grows in the arena of the findings */
    LocatedTypes *located_types; /* NULL if they are not wanted */
    Arena *located_types_arena;
    bool met_limit;
    int64_t steps; /* that it took */
} Run;

/* Errors in the model are findings. Anything else bails. */
void run_graph(Run *run);

/* What counts toward `max_bytes`. */
size_t run_bytes(const Run *run);

#endif
