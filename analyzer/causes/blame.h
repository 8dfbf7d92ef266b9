/* Works out what is at fault for a finding: which operand, and where its dtype began. */
#ifndef ANALYZER_CAUSES_BLAME_H
#define ANALYZER_CAUSES_BLAME_H

#include "analyzer/causes/hints.h"

/* The model in one configuration, on all its ranks. */
typedef struct {
    Arena *arena;
    DType prevailing;
    WeightTree weights; /* those that ops read */
} Model;

typedef struct {
    const Suspect *suspect; /* whose dtype is out of place, or NULL if none stands out */
    const Origin *root;     /* where that dtype began */
    const Weight *weight;   /* if it began at a weight that is not in the prevailing dtype */
    const char *submodule;  /* the largest that holds such weights alone, if it is more than one */
} Blame;

Blame blame_of(const Model *model, const Hints *hints, const Finding *finding);

/* An op's input is suspected before its weight, since other weights are not in sight when the op is
 * refused. If the weight turns out to be the odd one, this makes its note the cause. The diagnostic
 * must have notes of its own. */
void blame_odd_weight_first(const Model *model, const Hints *hints, Finding *error);

#endif
