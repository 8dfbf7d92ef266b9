#include "cli/commands/synthetic_inputs.h"

#include <string.h>

#include "base/memory.h"
#include "graph/random.h"
#include "runtime/model.h"
#include "runtime/sizes.h"

/* The elements repeat after this many, which is prime so that rows still differ. */
enum { PERIOD = 4099 };

/* As small as trained weights, so that nothing overflows or slows down in subnormals. */
static void fill(char *data, DType dtype, size_t bytes) {
    size_t width = (size_t)dtype_bytes(dtype), done = 0;
    for (; done < bytes && done < PERIOD * width; done += width) {
        double uniform = (double)(random_mix((done + 1) * RANDOM_STEP) >> 11) * 0x1p-53;
        dtype_store_real(dtype, data + done,
                         dtype_is_float(dtype) ? (uniform - 0.5) / 8 : dtype == DT_BOOL);
    }
    for (; done < bytes; done *= 2)
        memcpy(data + done, data, done < bytes - done ? done : bytes - done);
}

static const StoredTensor *find_given(const Run *run, const Node *node) {
    const char *name = node->attributes.name;
    const StoredTensor *stored =
        run->weights && node->op == OP_PARAM ? tensor_file_find(run->weights, name) : NULL;
    return stored || !run->inputs ? stored : tensor_file_find(run->inputs, name);
}

static Status learn_sizes(const Run *run, const Nodes *nodes, Symbols *symbols, Error *error) {
    for (int i = 0; i < run->arguments->settings.count; i++) {
        Setting setting = run->arguments->settings.items[i];
        uint64_t size;
        if (size_find_symbol(symbols->pool, setting.name) && parse_number(setting.value, &size) &&
            size <= INT64_MAX)
            TRY(symbols_set(symbols, setting.name, (int64_t)size, error));
    }
    Bindings given = {0};
    for (int i = 0; i < nodes->count; i++) {
        const StoredTensor *stored = find_given(run, nodes->items[i]);
        if (stored && stored->tensor.dtype != DT_NO_DTYPE)
            PUSH(run->arena, &given, (Binding){nodes->items[i], &stored->tensor});
    }
    TRY(symbols_learn(symbols, &given, run->arena, error));
    return symbols_require_all(symbols, error);
}

Status add_synthetic_inputs(Run *run, Error *error) {
    Arena *arena = run->arena;
    Graph *graph;
    TRY(dtg_decode(arena, run->model->ranks.items->encoded, &graph, error));
    Nodes nodes = declared_nodes(arena, graph, OP_INPUT),
          params = declared_nodes(arena, graph, OP_PARAM);
    for (int i = 0; i < params.count; i++)
        PUSH(arena, &nodes, params.items[i]);
    Symbols symbols = symbols_new(arena, graph->sizes);
    TRY(learn_sizes(run, &nodes, &symbols, error));

    TensorFile *all = NEW(arena, TensorFile);
    all->path = run->inputs ? run->inputs->path : "";
    for (int i = 0; run->inputs && i < run->inputs->tensors.count; i++)
        PUSH(arena, &all->tensors, run->inputs->tensors.items[i]);
    for (int i = 0; i < nodes.count; i++) {
        if (find_given(run, nodes.items[i]))
            continue;
        Tensor tensor;
        size_t bytes;
        TRY(symbols_describe(&symbols, nodes.items[i], &tensor, error));
        if (!tensor_bytes(&tensor, &bytes))
            return FAIL(error, DTYPEC_BAD_INPUT, "\"%s\" cannot be %s", tensor.name,
                        tensor_type_string(arena, &tensor));
        char *data = NEW_ARRAY(arena, char, bytes + MEMORY_ALIGNMENT);
        data += -(uintptr_t)data % MEMORY_ALIGNMENT;
        fill(data, tensor.dtype, bytes);
        tensor.data = data;
        PUSH(arena, &all->tensors, (StoredTensor){tensor});
    }
    tensor_file_sort(all);
    run->inputs = all;
    return DTYPEC_OK;
}
