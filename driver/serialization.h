/* An analysis as bytes, to hand it from one process of this program to another. */
#ifndef DRIVER_SERIALIZATION_H
#define DRIVER_SERIALIZATION_H

#include "analyzer/analyzer.h"
#include "base/text.h"

/* Appends all of it but the graphs and sightings. */
void parcel_pack(Text *parcel, const Analysis *analysis);

/* `parcel` is trusted to be all that parcel_pack wrote. The strings point into it. */
Analysis parcel_unpack(Arena *arena, const char *parcel);

#endif
