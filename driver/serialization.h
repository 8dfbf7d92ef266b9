/* An analysis as bytes, to hand it from one process of this program to another. */
#ifndef DRIVER_SERIALIZATION_H
#define DRIVER_SERIALIZATION_H

#include "analyzer/analyzer.h"
#include "base/text.h"

/* Appends all of it but the graphs and sightings. */
void analysis_serialize(Text *serialized, const Analysis *analysis);

/* `parcel` is trusted to be all that analysis_serialize wrote. The strings point into it. */
Analysis analysis_deserialize(Arena *arena, const char *serialized);

#endif
