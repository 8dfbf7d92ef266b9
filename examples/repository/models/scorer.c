/* It works in f32. In bf16, the f32 mean widens the features again, and the linear layer fails. */
#include <dtypec/model.h>

#include "sizes.h"

DT_GRAPH(score, DT_TORCH) {
    dt_dtype dtype = dt_choice("dtype", DT_F32, DT_BF16);
    dt_tensor weight = dt_cast(dt_param("weight", DT_F32, dt_shape(CLASSES, FEATURES)), dtype);
    dt_tensor mean = dt_param("mean", DT_F32, dt_shape(FEATURES));

    dt_tensor x = dt_cast(dt_input("counts", DT_U8, dt_shape(dt_dim("batch"), FEATURES)), dtype);
    x = dt_sub(x, mean);
    dt_output("scores", dt_cast(dt_linear(x, weight, DT_NONE), DT_F32));
}
