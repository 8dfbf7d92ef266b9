/* The graph that all_reduce.c times. */
#include <dtypec/model.h>

DT_GRAPH(all_reduce, DT_TORCH) {
    dt_output("sum", dt_all_reduce(dt_input("x", DT_F32, dt_shape(dt_dim("count")))));
}
