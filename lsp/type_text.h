/* Words for the types that one expression has, over all configurations and calls. */
#ifndef LSP_TYPE_TEXT_H
#define LSP_TYPE_TEXT_H

#include "analyzer/analyzer.h"

typedef struct {
    const Sighting *sighting;
    const Configuration *scene; /* one pointer for each variant */
} Witness;

typedef ARRAY(Witness) Witnesses;

typedef struct {
    const char *hint;  /* "f32|bf16[batch, 64]" */
    const char *hover; /* a line for each type, which says when it holds */
} TypeText;

/* There is at least one witness, and those of a variant stand together. Calls from files other
 * than `path` are told with their file's name. */
TypeText type_text_compose(Arena *arena, const char *title, const char *path,
                           const Witnesses *witnesses);

#endif
