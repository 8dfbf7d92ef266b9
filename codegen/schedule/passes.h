/* Passes. */
#ifndef CODEGEN_SCHEDULE_PASSES_H
#define CODEGEN_SCHEDULE_PASSES_H

#include "codegen/fuse/kernel.h"

/* Whether it must be worked out though nothing uses it. */
bool instruction_has_effect(const Instruction *instruction);

/* Work done once for the row, and then one sweep along it. */
typedef struct {
    Instructions preheader;
    Instructions body;       /* may be empty */
    Instructions reductions; /* that the sweep feeds */
    Instructions live_in;    /* made by earlier sweeps, and needed again */
    Instructions live_out;   /* made by this one, for later ones */

    /* An outer reduction sweeps the row at each step, after the work that the step's columns share.
     */
    bool has_steps;
    Instructions each_step;
} Pass;

typedef struct {
    ARRAY(Pass) passes;
    Instructions carried; /* all that any pass keeps */
} Passes;

/* With `hold`, each element is read and worked on once, and what later sweeps need is held for
 * the whole row. Without it, each sweep starts again from memory. */
Passes kernel_passes(const Kernel *kernel, bool carry);

/* An outer reduction holds only its reductions and scans, each for every column. */
Passes outer_reduction_passes(const Kernel *kernel);

#endif
