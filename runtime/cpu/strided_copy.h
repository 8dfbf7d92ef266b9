#ifndef RUNTIME_CPU_STRIDED_COPY_H
#define RUNTIME_CPU_STRIDED_COPY_H

#include "runtime/cpu/device.h"

Status cpu_copy_strided(Backend *backend, const StridedCopy *copy, Error *error);

#endif
