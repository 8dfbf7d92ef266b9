/* Stands for the C front end where libclang's headers are missing. The command can then still check
 * Python and run built graphs. */
#include "analyzer/analyzer.h"

Status analyze(Arena *arena, const CheckOptions *options, Analysis *analysis, Error *error) {
    (void)arena;
    *analysis = (Analysis){0};
    return FAIL(error, DTYPEC_UNAVAILABLE,
                "cannot read %s: this dtypec was built without libclang's headers. Run `sudo apt "
                "install libclang-19-dev`, and build it again, or for the Python package run `pip "
                "install --no-cache-dir --force-reinstall`",
                options->path);
}

void analyzer_warm_up(void) {
}
