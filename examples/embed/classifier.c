/* The model that main.c runs: a linear classifier, for any number of rows. */
#include <dtypec/model.h>

#include "classifier.h"

DT_GRAPH(classify, DT_TORCH) {
    dt_tensor features = dt_input("features", DT_F32, dt_shape(dt_dim("batch"), FEATURES));
    dt_tensor weight = dt_param("weight", DT_F32, dt_shape(CLASSES, FEATURES));
    dt_tensor bias = dt_param("bias", DT_F32, dt_shape(CLASSES));
    dt_output("probabilities", dt_softmax(dt_linear(features, weight, bias), -1));
}
