/* Probes: small graphs, each of which uses one of a GPU's fast paths. The path is enabled once its
 * probe gives the same results as the fallback does. */
#ifndef RUNTIME_PROBES_PROBE_H
#define RUNTIME_PROBES_PROBE_H

#include "codegen/plan/plan.h"
#include "formats/tensor_file.h"

/* Everything that selects a different kernel. What does not apply to the feature is 0. */
typedef struct {
    Feature feature;
    DType dtype;

    bool is_volume, is_grouped; /* convolutions */

    DType key_dtype; /* attention */
    int depth, value_depth;
    bool has_few_queries;

    /* These are not part of the probe's identity. They are copied from the model, so that the two
     * share a kernel. */
    int group;
    bool causal;
} Probe;

typedef ARRAY(Probe) Probes;

/* Those of the paths that the plan may take, each once. */
Probes probes_for_plan(Arena *arena, const Plan *plan);

/* One for each of the usual paths that the target has. */
Probes probes_for_target(Arena *arena, Target target);

/* "bf16, depth 64, prefill". With the feature, it tells probes apart. */
const char *probe_name(Arena *arena, const Probe *probe);

/* Whether it also launches its kernel on that kernel's own result, to try a dependent launch. */
bool probe_has_chain(const Probe *probe, Target target);

/* Start with {graph_new(...)}. */
typedef struct {
    Graph *graph;
    ARRAY(Tensor) tensors; /* for every input and parameter */

    struct ProbeOutput {
        const char *name;
        Feature feature;  /* to blame if this output is wrong and the earlier ones are right */
        double tolerance; /* as a share of the largest element */
    } outputs[2];         /* of the last probe that was added */
    int output_count;
} ProbeGraph;

/* Adds the nodes and data of the probe for that target. The same arguments give the same ones. */
void probe_add(ProbeGraph *graph, const Probe *probe, int number, Target target);

#endif
