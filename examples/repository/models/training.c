/* A model that is only checked: the loss, averaged over the ranks. */
#include <dtypec/model.h>

DT_GRAPH(mean_loss, DT_TORCH) {
    int64_t batch = dt_dim("batch");
    dt_tensor scores = dt_input("scores", DT_F32, dt_shape(batch, dt_dim("classes")));
    dt_tensor loss = dt_cross_entropy(scores, dt_input("labels", DT_I64, dt_shape(batch)));
    dt_output("loss", dt_all_reduce(loss, DT_MEAN));
}
