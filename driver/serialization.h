/* Serializes an analysis, to pass it from a worker process to its parent. It is not a file
 * format. */
#ifndef DRIVER_SERIALIZATION_H
#define DRIVER_SERIALIZATION_H

#include "analyzer/analyzer.h"
#include "base/text.h"

/* Appends all of it but the graphs and located types. */
void analysis_serialize(Text *serialized, const Analysis *analysis);

/* `serialized` must be exactly what analysis_serialize wrote. The strings point into it. */
Analysis analysis_deserialize(Arena *arena, const char *serialized);

#endif
