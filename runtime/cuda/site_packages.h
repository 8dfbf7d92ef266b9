/* The folders into which pip may have installed packages, found without running Python. */
#ifndef RUNTIME_CUDA_SITE_PACKAGES_H
#define RUNTIME_CUDA_SITE_PACKAGES_H

#include "base/arena.h"

/* In order: those from which this process has loaded code, our own included; those of VIRTUAL_ENV
 * and CONDA_PREFIX; PYTHONPATH; those of the python3 on the PATH; and the user's own. */
Strings site_packages_find(Arena *arena);

#endif
