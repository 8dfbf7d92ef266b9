#include "runtime/cpu/micro/all.h"

const Microkernels microkernels_avx512 = ALL_MICROKERNELS;
