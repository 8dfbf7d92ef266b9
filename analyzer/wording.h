/* Writes the code in messages and fixes, in the language and framework of their site. */
#ifndef ANALYZER_WORDING_H
#define ANALYZER_WORDING_H

#include <dtypec/model.h>
#include <dtypec/report.h>

#include "analyzer/site.h"

Dialect dialect_of(dtypec_language language, dt_rules rules);

/* "dt_matmul" in C. In Python, the framework's name for what was called at the site. */
const char *word_op(Arena *arena, const Site *site, Op op);

/* "DT_BF16", "torch.bfloat16" */
const char *word_dtype(Arena *arena, const Site *site, DType dtype);

/* "dt_dtype_of(x)", "x.dtype" */
const char *word_dtype_of(Arena *arena, const Site *site, const char *tensor);

/* "dt_cast(a + b, DT_F32)", "(a + b).to(torch.float32)". `dtype` is code too. */
const char *word_cast(Arena *arena, const Site *site, const char *tensor, const char *dtype);

/* Python that casts every weight in a module, or every array in a pytree. */
const char *word_cast_all(Arena *arena, const Site *site, const char *module, const char *dtype);

/* "dt_lowest", "torch.finfo(torch.float16).min" */
const char *word_limit(Arena *arena, const Site *site, DType dtype, bool lowest);

/* Whether this Python has no call or operator, and so only reads: `self.layers[0].weight`. */
bool python_is_plain(const char *expression);

typedef enum {
    ADVICE_INVERT_MASK,
    ADVICE_LEAVE_AUTOCAST,
    ADVICE_SQUARE_IN_F32,
    ADVICE_ENABLE_X64,
    ADVICE_MATCH_PATHS,
    ADVICE_PREALLOCATE,
    ADVICE_COUNT
} Advice;

/* A whole help line. It names no variable, since none is known to exist. */
const char *advice(const Site *site, Advice which);

#endif
