/* Public structs that can grow. Each starts with its own size, which a macro fills in. */
#ifndef BASE_SIZED_STRUCT_H
#define BASE_SIZED_STRUCT_H

#include <stddef.h>

#include "base/error.h"

/* Copies the caller's struct into `copy`, which is all zeros and has `size` bytes. The caller's may
 * be from an older header, and shorter, or from a newer one, if its further fields are zero. */
Status read_sized_struct(const void *given, void *copy, size_t size, const char *macro,
                         Error *error);

#endif
