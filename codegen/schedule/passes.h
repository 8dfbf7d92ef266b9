/* Orders a kernel's instructions into passes: loops along the row. A reduction's result is known
 * only after its loop has ended, so whatever depends on it goes in a later pass. A softmax has
 * three:
 *
 *     pass 1    load x                       reduce: max
 *     pass 2    e = exp(x - max)             reduce: sum
 *     pass 3    store e * (1 / sum)          (1 / sum is in the preheader)
 *
 * x and e are needed in more than one pass. They are either carried from one to the next, in
 * registers or a scratch row, or computed again from memory. */
#ifndef CODEGEN_SCHEDULE_PASSES_H
#define CODEGEN_SCHEDULE_PASSES_H

#include "codegen/fuse/kernel.h"

/* Whether it must run even if nothing uses its result. */
bool instruction_has_effect(const Instruction *instruction);

/* The `preheader` runs once for the row, and then the `body` for each column. */
typedef struct {
    Instructions preheader;
    Instructions body;       /* may be empty */
    Instructions reductions; /* that the body accumulates */
    Instructions live_in;    /* carried in from earlier passes */
    Instructions live_out;   /* carried out to later passes */

    /* An outer reduction runs the body at each step, after `each_step`, which all the columns
     * share. */
    bool has_steps;
    Instructions each_step;
} Pass;

typedef struct {
    ARRAY(Pass) passes;
    Instructions carried; /* every pass's `live_out` */
} Passes;

/* With `carry`, each element is loaded and computed once, and what later passes need is kept for
 * the whole row. Without it, each pass starts again from memory. */
Passes kernel_passes(const Kernel *kernel, bool carry);

/* An outer reduction carries only its accumulators: one for each reduction or scan, in each
 * column. */
Passes outer_reduction_passes(const Kernel *kernel);

#endif
