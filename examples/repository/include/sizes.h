/* The sizes that the model and the program share. */
#ifndef SIZES_H
#define SIZES_H

enum { FEATURES = 4, CLASSES = 2 };

#endif
