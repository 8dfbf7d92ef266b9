/* Tells which weights were given their dtype together.
 *
 * A model's dtypes are set a submodule at a time, as by `pipe.vae.float()`, or for one part of
 * every layer, as adapters are. So the weights fall into groups, and a group is one cause however
 * many ops it spoils. Only the dotted names show the submodules. With these in f32, and other
 * weights beside them in bf16:
 *
 *     vae.decoder.conv_in.weight, vae.post_quant_conv.bias      the group "vae"
 *     layers.0.q.lora_A.weight, layers.1.v.lora_A.weight        the group "lora_A"
 *     layers.6.mlp.weight, layers.7.mlp.weight                  the group "layers.6.mlp" */
#ifndef ANALYZER_CAUSES_WEIGHT_GROUPS_H
#define ANALYZER_CAUSES_WEIGHT_GROUPS_H

#include "base/map.h"
#include "graph/dtype.h"

typedef uint32_t DTypeSet;

static inline DTypeSet dtype_set_of(DType dtype) {
    return (DTypeSet)1 << dtype;
}

/* A float parameter or buffer. */
typedef struct {
    Strings names; /* more than one if it is tied */
    DType dtype;
    int rank;
    bool is_hinted; /* the client listed it, so it exists even if no op declares it */
} Weight;

/* Start with weight_tree_new. */
typedef struct {
    Arena *arena;
    ARRAY(const Weight *) weights;
    DTypeSet dtypes;
    Map by_path;      /* what lies under "a", "a.b" and "a.b.c", for each name "a.b.c" */
    Map by_last_step; /* what lies under any path that ends in "a", "b" or "c" */
} WeightTree;

WeightTree weight_tree_new(Arena *arena);

/* It keeps the pointer. */
void weight_tree_add(WeightTree *tree, const Weight *weight);

/* The largest submodule that holds this weight and none of another dtype; or the weight's name. */
const char *weight_submodule(const WeightTree *tree, const Weight *weight);

/* A name that the weights of one group and one dtype share. */
const char *weight_group(const WeightTree *tree, const Weight *weight);

/* The dtype that the model was meant to have, given the dtypes of its inputs. */
DType weight_tree_prevailing(const WeightTree *tree, DTypeSet inputs);

#endif
