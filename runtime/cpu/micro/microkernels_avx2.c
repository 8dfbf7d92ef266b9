#include "runtime/cpu/micro/all.h"

const Microkernels microkernels_avx2 = ALL_MICROKERNELS;
