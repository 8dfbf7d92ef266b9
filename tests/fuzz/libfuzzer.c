/* fuzz --target=NAME [--samples=FOLDER] [libFuzzer's arguments] */
#include <string.h>

#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(const int *count, char ***arguments);
int LLVMFuzzerTestOneInput(const char *bytes, size_t length);
size_t LLVMFuzzerCustomMutator(char *bytes, size_t length, size_t capacity, unsigned seed);
size_t LLVMFuzzerMutate(char *bytes, size_t length, size_t capacity);

static const FuzzTarget *target;

static const char *option(char **arguments, const char *prefix) {
    for (; *arguments; arguments++)
        if (!strncmp(*arguments, prefix, strlen(prefix)))
            return *arguments + strlen(prefix);
    return "";
}

int LLVMFuzzerInitialize(const int *count, char ***arguments) {
    (void)count;
    const FuzzTarget *targets[] = {&fuzz_safetensors, &fuzz_npy,      &fuzz_dtg,
                                   &fuzz_project,     &fuzz_baseline, &fuzz_handover,
                                   &fuzz_frames,      &fuzz_model,    &fuzz_evaluator};
    for (int i = 0; i < COUNT_OF(targets); i++)
        if (!strcmp(targets[i]->name, option(*arguments, "--target=")))
            target = targets[i];
    if (!target)
        give_up("--target= must name safetensors, npy, dtg, project, baseline, handover, "
                "frames, model or evaluator");

    const char *folder = option(*arguments, "--samples=");
    Arena arena = {0};
    Samples samples = *folder ? target->make_samples(&arena) : (Samples){0};
    for (int i = 0; i < samples.count; i++)
        (void)put_file(&arena, folder, arena_format(&arena, "sample-%d", i), samples.items[i]);
    arena_free(&arena);
    return 0;
}

int LLVMFuzzerTestOneInput(const char *bytes, size_t length) {
    (void)fuzz_once(target, (Bytes){bytes, length});
    return 0;
}

/* libFuzzer's own changes would leave hardly any model a C program. */
size_t LLVMFuzzerCustomMutator(char *bytes, size_t length, size_t capacity, unsigned seed) {
    Random random = {seed};
    if (target != &fuzz_model && random_bits(&random) % 2)
        return LLVMFuzzerMutate(bytes, length, capacity);
    Arena arena = {0};
    Bytes changed = target->mutate(&arena, &random, (Bytes){bytes, length});
    if (changed.length <= capacity) {
        memmove(bytes, changed.bytes, changed.length);
        length = changed.length;
    }
    arena_free(&arena);
    return length;
}
