/* The sizes that the model and the program share. */
#ifndef CLASSIFIER_H
#define CLASSIFIER_H

enum { FEATURES = 4, CLASSES = 3 };

#endif
