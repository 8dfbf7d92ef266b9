/* Reports the values on which the paths of a run-time branch, or the trips of a loop, disagree. */
#ifndef ANALYZER_CONTROL_MISMATCH_H
#define ANALYZER_CONTROL_MISMATCH_H

#include "analyzer/typing/builder.h"

typedef enum {
    JOIN_OF_ARMS,  /* the sides are a condition's true and false arms */
    JOIN_OF_PATHS, /* any two paths, as after a `break` */
    JOIN_OF_TRIPS, /* the value on entering a loop, and after a trip */
} JoinKind;

typedef struct {
    const char *subject; /* as a message has it: "`h`", "the result" */
    const Edge *tensors[2];
    const char *others[2]; /* what a side is if it is no tensor: "unset" */
} Mismatch;

/* One finding, which names them all. There is at least one. */
Finding *report_mismatches(Builder *builder, const Site *join, JoinKind kind,
                           const Mismatch *mismatches, int count);

/* Reports it if paths that meet here are not under the same autocast. */
void check_autocast_at_join(Builder *builder, const Site *join, bool is_loop, const Region *a,
                            const Region *b);

#endif
