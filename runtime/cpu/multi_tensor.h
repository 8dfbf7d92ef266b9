#ifndef RUNTIME_CPU_MULTI_TENSOR_H
#define RUNTIME_CPU_MULTI_TENSOR_H

#include "runtime/backend.h"

Status cpu_launch_multi_tensor(Backend *backend, const Launch *launch, Error *error);

#endif
