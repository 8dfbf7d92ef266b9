/* The readers that are fuzzed. libFuzzer (libfuzzer.c) and a seeded pass (seeded_test.c) drive
 * the same targets. */
#ifndef TESTS_FUZZ_FUZZ_H
#define TESTS_FUZZ_FUZZ_H

#include "analyzer/analyzer.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

typedef ARRAY(Bytes) Samples;

typedef struct {
    const char *name;
    Samples (*make_samples)(Arena *arena);

    /* Whether the reader took the input. If it breaks a promise, this aborts. */
    bool (*feed)(Arena *arena, Bytes input);

    Bytes (*mutate)(Arena *arena, Random *random, Bytes input);
} FuzzTarget;

extern const FuzzTarget fuzz_safetensors, fuzz_npy, fuzz_dtg, fuzz_project, fuzz_frames, fuzz_model,
    fuzz_evaluator, fuzz_baseline, fuzz_handover;

/* Feeds a copy of exactly its length, so that a sanitizer sees a read past the end. */
bool fuzz_once(const FuzzTarget *target, Bytes input);

/* A file in a folder that lasts as long as the process. */
const char *fuzz_file(Arena *arena, const char *name, Bytes content);

/* Whether the status is DTYPEC_OK. A refusal must be the input's fault, and say why. */
bool was_taken(Status status, const Error *error);

#define PROMISE(condition) \
    ((condition) ? (void)0 : give_up("%s:%d: broken: %s", __FILE__, __LINE__, #condition))

/* It can be saved and loaded, and the code generator plans or refuses it for both back ends. */
void expect_usable_graph(Arena *arena, const Graph *graph);
void expect_usable_variant(Arena *arena, const Variant *variant); /* if it is sound, and has one */
void expect_clear_diagnostics(Diagnostics diagnostics);

/* Each makes one small change. The second keeps to words and lines, so that most of its results
 * still parse. */
Bytes mutate_bytes(Arena *arena, Random *random, Bytes input);
Bytes mutate_text(Arena *arena, Random *random, Bytes input);

#endif
