/* Prints the segments that schedule/cpu_segments.h finds. */
#ifndef CODEGEN_EMIT_CPU_SEGMENTS_H
#define CODEGEN_EMIT_CPU_SEGMENTS_H

#include "codegen/emit/print.h"
#include "codegen/schedule/cpu_segments.h"

/* Both need `first` in scope. If there are boundaries, the head lowers `end` to the next one. */
void print_segment_head(Printer *printer, const Segments *segments);
void print_in_segment(Printer *printer, const Segments *segments, const Instruction *instruction);

#endif
