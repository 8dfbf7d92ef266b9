#include "runtime/cuda/calls/sort_targets.h"

#include <math.h>

extern const char kernels_sort_targets[];

enum { FEW = 2048 }; /* as in the template */

/* The kernels' parameters point into this. A pass reads the lists, and writes the next pair. */
typedef struct {
    Sorting lists;
    RowTemplate instance;
    int64_t tile;
    char *targets[2], *payloads[2], *counts;
    int next;
} Sorter;

static void take_next(Sorter *sorter) {
    sorter->lists.targets = sorter->targets[sorter->next];
    sorter->lists.payloads = sorter->payloads[sorter->next];
    sorter->lists.stride = 1;
    sorter->next ^= 1;
}

static Status sort_few(Cuda *cuda, Sorter *sorter, Error *error) {
    Sorting *lists = &sorter->lists;
    void *parameters[] = {&lists->targets,  &lists->payloads, &lists->stride, sorter->targets,
                          sorter->payloads, &lists->count,    &lists->shift};
    TRY(row_launch(cuda, &sorter->instance, "sort_few", divide_up(lists->count, ROW_THREADS),
                   parameters, error));
    take_next(sorter);
    return DTYPEC_OK;
}

/* Each block reads every block's counts. With this many, that is no more than reading the list. */
static Status sort_by_digit(Cuda *cuda, Sorter *sorter, uint32_t shift, uint32_t digits,
                            Error *error) {
    Sorting *lists = &sorter->lists;
    int64_t blocks = smaller((int64_t)sqrt((double)lists->count / digits), busy_blocks(cuda));
    uint32_t share = (uint32_t)(divide_up(lists->count, blocks * sorter->tile) * sorter->tile);
    blocks = divide_up(lists->count, share);
    void *counting[] = {&lists->targets, &sorter->counts, &lists->count, &share, &shift, &digits};
    TRY(row_launch(cuda, &sorter->instance, "count_digits", blocks, counting, error));
    char *targets = sorter->targets[sorter->next], *payloads = sorter->payloads[sorter->next];
    void *moving[] = {&lists->targets, &lists->payloads, &lists->stride, &targets, &payloads,
                      &sorter->counts, &lists->count,    &share,         &shift,   &digits};
    TRY(row_launch(cuda, &sorter->instance, "distribute", blocks, moving, error));
    take_next(sorter);
    return DTYPEC_OK;
}

static Status sort_by_digits(Cuda *cuda, Sorter *sorter, Error *error) {
    int bits = (int)larger(bits_for(sorter->lists.groups), 1);
    int step = (int)divide_up(bits, divide_up(bits, sorter->lists.digit_bits));
    for (int done = 0; done < bits; done += step)
        TRY(sort_by_digit(cuda, sorter, sorter->lists.shift + (uint32_t)done,
                          1U << smaller(step, bits - done), error));
    return DTYPEC_OK;
}

Status sort_targets(Cuda *cuda, const Sorting *sorting, Sorted *sorted, Error *error) {
    int depth = sorting->payload_bytes == 8 ? 8 : 16; /* so that a tile fits in shared memory */
    Sorter sorter = {*sorting, .tile = (int64_t)depth * ROW_THREADS};
    row_template_start(&sorter.instance, kernels_sort_targets);
    row_template_set(&sorter.instance, "typedef u%d Payload;\nconstexpr u32 DEPTH = %d;\n",
                     8 * sorting->payload_bytes, depth);

    const int64_t count = sorting->count, word = sizeof(uint32_t);
    size_t bytes = 0, targets[2], payloads[2];
    take_room(&bytes, (int64_t)sorting->spare_bytes);
    for (int i = 0; i < 2; i++) {
        targets[i] = take_room(&bytes, count * word);
        payloads[i] = take_room(&bytes, count * sorting->payload_bytes);
    }
    size_t counts = take_room(&bytes, busy_blocks(cuda) * ROW_THREADS * word);
    size_t starts = take_room(&bytes, ((int64_t)sorting->groups + 1) * word);
    char *workspace;
    TRY(cuda_workspace(cuda, bytes, &workspace, error));
    for (int i = 0; i < 2; i++) {
        sorter.targets[i] = workspace + targets[i];
        sorter.payloads[i] = workspace + payloads[i];
    }
    sorter.counts = workspace + counts;

    if (count)
        TRY((count <= FEW ? sort_few : sort_by_digits)(cuda, &sorter, error));
    Sorting *lists = &sorter.lists;
    *sorted = (Sorted){lists->targets, lists->payloads, workspace + starts, workspace};
    void *parameters[] = {&lists->targets, &sorted->starts, &lists->count, &lists->groups,
                          &lists->shift};
    return row_launch(cuda, &sorter.instance, "find_starts", lists->groups / ROW_THREADS + 1,
                      parameters, error);
}
