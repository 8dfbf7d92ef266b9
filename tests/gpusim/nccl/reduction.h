/* NCCL's element types, and its arithmetic on them. */
#ifndef GPUSIM_NCCL_REDUCTION_H
#define GPUSIM_NCCL_REDUCTION_H

#include <nccl.h>
#include <stdbool.h>
#include <stddef.h>

struct element_type {
    const char *name;
    size_t size;
    const struct float_format *format; /* NULL for an integer */
    bool is_signed;
};

/* NULL if it is not simulated. */
const struct element_type *find_type(ncclDataType_t type);
const char *operator_name(ncclRedOp_t op);

/* total[i] = total[i] op next[i], rounded to the type, as at each hop of NCCL's ring. */
void reduce_into(void *total, const void *next, size_t count, const struct element_type *type,
                 ncclRedOp_t op);

#endif
