/* A short pass over each target, the same every time. ./dev fuzz does the long ones. */
#include <criterion/criterion.h>

#include "tests/fuzz/fuzz.h"

static void fuzz(const FuzzTarget *target, int trials) {
    Samples samples = target->make_samples(test_arena());
    Random random = {1};
    int taken = 0;
    for (int trial = 0; trial < trials; trial++) {
        Arena arena = {0};
        Bytes input = samples.items[random_between(&random, 0, samples.count - 1)];
        for (int64_t changes = random_between(&random, 1, 2); changes; changes--)
            input = target->mutate(&arena, &random, input);
        taken += fuzz_once(target, input);
        arena_free(&arena);
    }
    /* Or the pass would show little. */
    cr_expect(taken > trials / 100 && taken < trials, "%d of %d were taken", taken, trials);
}

Test(seeded, safetensors) {
    fuzz(&fuzz_safetensors, 3000);
}

Test(seeded, npy) {
    fuzz(&fuzz_npy, 20000);
}

Test(seeded, dtg) {
    fuzz(&fuzz_dtg, 1500);
}

Test(seeded, project) {
    fuzz(&fuzz_project, 3000);
}

Test(seeded, baseline) {
    fuzz(&fuzz_baseline, 1500);
}

Test(seeded, handover) {
    fuzz(&fuzz_handover, 3000);
}

Test(seeded, frames) {
    fuzz(&fuzz_frames, 20000);
}

Test(seeded, model) {
    fuzz(&fuzz_model, 100);
}

Test(seeded, evaluator) {
    fuzz(&fuzz_evaluator, 3000);
}
