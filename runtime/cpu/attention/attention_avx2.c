#include "runtime/cpu/attention/panels.h"
#include "runtime/cpu/attention/rows.h"

const AttentionKernels attention_avx2 = {LANES, PANEL, attend_panels, attend_rows, merge_rows};
