/* Narrowing a model file down to one graph in one configuration. */
#ifndef DRIVER_VARIANT_H
#define DRIVER_VARIANT_H

#include "analyzer/analyzer.h"

Status variant_require_any(const char *path, const Analysis *analysis, Error *error);

/* If there are several, the message shows the options that would leave the first. */
Status variant_require_one(Arena *arena, const char *path, const Analysis *analysis, Error *error);

#endif
