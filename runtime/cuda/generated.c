#include "runtime/cuda/generated.h"

#include <string.h>

#include "base/integer.h"
#include "codegen/emit/multi_tensor.h"
#include "runtime/cuda/template.h"

static const char wide_indices[] = "#undef LAUNCH_INDEX\n#define LAUNCH_INDEX i64";

static Status find_function(Cuda *cuda, const Launch *launch, CUfunction *found, Error *error) {
    const GeneratedFunction *function = launch->variant->function;
    if (launch->grid.is_wide)
        return cuda_template(cuda, function->text, wide_indices, function->name, found, error);
    CUfunction *known = &cuda->functions[function->index];
    if (!*known) {
        bool is_alone = launch->variant->schedule.is_lazy;
        const char *source = is_alone ? function->text : function->deferred->bytes;
        TRY(cuda_template(cuda, source, "", function->name, known, error));
    }
    *found = *known;
    return DTYPEC_OK;
}

/* A launch for each pass, with room for a 64-bit result of each reduction from every block. */
static Status launch_passes(Cuda *cuda, CUfunction function, const Launch *launch, CudaLaunch shape,
                            Error *error) {
    const KernelVariant *variant = launch->variant;
    char *partials;
    size_t blocks = (size_t)launch->grid.blocks * (size_t)launch->grid.split_rows;
    TRY(cuda_workspace(cuda, blocks * (size_t)variant->schedule.reductions * sizeof(uint64_t),
                       &partials, error));
    for (int pass = 0; pass < variant->schedule.launches; pass++) {
        for (int i = 0; i < variant->arguments.count; i++) {
            if (variant->arguments.items[i].kind == ARGUMENT_PARTIALS)
                launch->arguments[i] = (uintptr_t)partials;
            if (variant->arguments.items[i].kind == ARGUMENT_PASS)
                launch->arguments[i] = (uint64_t)pass;
        }
        TRY(cuda_launch(cuda, function, shape, cuda->parameters, error));
    }
    return DTYPEC_OK;
}

/* A parameter of 32 bits reads the low half of its argument. */
Status cuda_launch_generated(Backend *backend, const Launch *launch, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    CUfunction function;
    TRY(find_function(cuda, launch, &function, error));
    for (int i = 0; i < launch->variant->arguments.count; i++)
        cuda->parameters[i] = &launch->arguments[i];
    CudaLaunch shape = {{launch->grid.blocks, launch->grid.split_rows},
                        {launch->grid.block_x, launch->grid.block_y},
                        launch->shared_bytes,
                        launch->is_dependent};
    if (launch->grid.split_rows)
        return launch_passes(cuda, function, launch, shape, error);
    return cuda_launch(cuda, function, shape, cuda->parameters, error);
}

/* ---- Multi-tensor launches ---------------------------------------------------------------- */

/* A thread takes several vectors, so that it finds its member and works out its scalars less often,
 * but only where that leaves enough blocks to fill a GPU. */
enum { ENOUGH_BLOCKS = 2048, MAX_THREAD_VECTORS = 32 };

/* Completes a table whose rows are filled in, and returns how many blocks it needs. */
static int64_t assign_blocks(TensorTable *table, const KernelVariant *variant) {
    int64_t round = (int64_t)BLOCK_THREADS * variant->schedule.width, elements = 0, blocks = 0;
    if (!round)
        return 1;
    uint64_t *extras = table->words + variant->arguments.count;
    int64_t words = table_row_words(variant);
    for (int64_t row = 0; row < table->rows; row++)
        elements += (int64_t)extras[row * words + ROW_COUNT];
    table->chunk = round * smaller(elements / round / ENOUGH_BLOCKS + 1, MAX_THREAD_VECTORS);
    for (int64_t row = 0; row < table->rows; row++) {
        extras[row * words + ROW_START] = (uint64_t)blocks;
        blocks += divide_up((int64_t)extras[row * words + ROW_COUNT], table->chunk);
    }
    return blocks;
}

Status cuda_launch_multi_tensor(Backend *backend, const Launch *launch, Error *error) {
    Cuda *cuda = (Cuda *)backend;
    CUfunction function;
    TRY(find_function(cuda, launch, &function, error));
    int64_t words = table_row_words(launch->variant), most = TABLE_WORDS / words;
    for (int64_t first = 0; first < launch->rows; first += most) {
        TensorTable table = {smaller(launch->rows - first, most)};
        memcpy(table.words, launch->arguments + first * words,
               (size_t)(table.rows * words) * sizeof *table.words);
        CudaLaunch shape = {{assign_blocks(&table, launch->variant)}, {BLOCK_THREADS}};
        TRY(cuda_launch(cuda, function, shape, (void *[]){&table}, error));
    }
    return DTYPEC_OK;
}
