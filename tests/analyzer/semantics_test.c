/* The evaluator gives C the meaning that a compiler does. */
#include <stdlib.h>

#include "tests/analyzer/checking.h"
#include "tests/analyzer/native.h"
#include "tests/analyzer/programs.h"

Test(semantics, constants) {
    expect_same_as_compiler(SOURCE_DIR "/tests/analyzer/semantics/constants.model");
}

Test(semantics, run_time_numbers) {
    expect_same_as_compiler(SOURCE_DIR "/tests/analyzer/semantics/run_time.model");
}

/* DTYPEC_TEST_SEED tries other programs. */
Test(semantics, random_control_flow) {
    enum { GRAPHS = 150 };
    const char *seed = getenv("DTYPEC_TEST_SEED");
    Arena *arena = test_arena();
    const char *model = random_model(arena, seed ? strtoull(seed, NULL, 10) : 1, GRAPHS);
    expect_same_as_compiler(put_text(arena, temporary_folder(arena), "random.c", model));
}
