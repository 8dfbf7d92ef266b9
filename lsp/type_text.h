/* The hint and the hover text for one expression, which may have different types in different
 * configurations and calls. */
#ifndef LSP_TYPE_TEXT_H
#define LSP_TYPE_TEXT_H

#include "analyzer/analyzer.h"

/* The type that the expression had in one call, in one variant. */
typedef struct {
    const LocatedType *located;

    /* Its graph, configuration and rank: one pointer for each variant. */
    const Configuration *context;
} TypeSample;

typedef ARRAY(TypeSample) TypeSamples;

typedef struct {
    const char *hint;  /* "f32|bf16[batch, 64]" */
    const char *hover; /* a line for each type, which says when it holds */
} TypeText;

/* There is at least one sample, and those of one variant are adjacent. A call from a file other
 * than `path` is shown with that file's name. */
TypeText type_text_compose(Arena *arena, const char *title, const char *path,
                           const TypeSamples *samples);

#endif
