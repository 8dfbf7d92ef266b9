/* Launches a decoding kernel (see codegen/schedule/cuda_decoding.h) in place of the steps that it
 * replaces, if this run has few enough rows. */
#include "codegen/schedule/cuda_decoding.h"
#include "runtime/steps.h"

Status run_decoding(Executable *executable, const Step *step, int *next, Error *error) {
    const DecodingLaunch *decoding = step->decoding;
    int64_t is_wanted, shared_bytes;
    TRY(symbols_evaluate(&executable->symbols, decoding->when, &is_wanted, error));
    bool is_allowed = false;
    if (is_wanted)
        TRY(probes_allow_decoding(executable, &is_allowed, error));
    if (!is_allowed)
        return DTYPEC_OK;

    Launch launch = {step->variants.items, executable->kernel_arguments,
                     .grid = {.block_x = DECODING_THREADS, .block_y = 1}, .is_dependent = true};
    TRY(bind_arguments(executable, step, &launch, error));
    TRY(symbols_evaluate(&executable->symbols, decoding->blocks, &launch.grid.blocks, error));
    TRY(symbols_evaluate(&executable->symbols, decoding->shared_bytes, &shared_bytes, error));
    launch.shared_bytes = (size_t)shared_bytes;
    *next = step->target;
    executable->info.launches++;
    return executable->backend->launch(executable->backend, &launch, error);
}
