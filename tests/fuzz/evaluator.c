/* The evaluator and all that follows it, without a parse for each input: the input is the tape
 * that tape.model plays. With DTYPEC_FUZZ_SHOW set, it prints the options that repeat it. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "analyzer/c/parse/parse.h"
#include "analyzer/c/sweep.h"
#include "base/integer.h"
#include "tests/fuzz/fuzz.h"

/* A tape has a byte for the options, two for the outputs that are kept, and then instructions. */
enum { HEAD_BYTES = 3, INSTRUCTION_BYTES = 6, MAX_INSTRUCTIONS = 24, RULE_SETS = 6 };

static const char path[] = SOURCE_DIR "/tests/fuzz/tape.model";

static Samples make_samples(Arena *arena) {
    Samples samples = {0};
    Random random = {1};
    while (samples.count < 1000) {
        size_t length = HEAD_BYTES + INSTRUCTION_BYTES * (size_t)random_between(&random, 1, 3);
        char *tape = arena_allocate(arena, length, 1);
        for (size_t i = 0; i < length; i++)
            tape[i] = (char)(i && i < HEAD_BYTES ? 0xff : random_bits(&random));
        PUSH(arena, &samples, (Bytes){tape, length});
    }
    return samples;
}

static const TranslationUnit *the_program(void) {
    static const TranslationUnit *program;
    Error error;
    if (!program && parse(test_arena(), &(CheckOptions){path}, &program, &error))
        give_up("%s", error.message);
    if (program->errors)
        give_up("%s:%d: %s", path, program->errors->span.location.line, program->errors->message);
    return program;
}

static const char *number_text(Arena *arena, const char *bytes, int count) {
    uint64_t number = 0;
    while (count--)
        number = number << 8 | (unsigned char)bytes[count];
    return arena_format(arena, "%" PRIu64, number);
}

static Configuration settings_of(Arena *arena, Bytes tape) {
    Configuration settings = {0};
    int length =
        (int)smaller(((int64_t)tape.length - HEAD_BYTES) / INSTRUCTION_BYTES, MAX_INSTRUCTIONS);
    PUSH(arena, &settings, (Setting){"kept", number_text(arena, tape.bytes + 1, HEAD_BYTES - 1)});
    PUSH(arena, &settings, (Setting){"length", arena_format(arena, "%d", length)});
    const char *next = tape.bytes + HEAD_BYTES;
    for (int i = 0; i < length; i++, next += INSTRUCTION_BYTES)
        PUSH(arena, &settings,
             (Setting){arena_format(arena, "%d", i), number_text(arena, next, INSTRUCTION_BYTES)});
    return settings;
}

static void show(const Sweep *sweep) {
    const CheckOptions *options = sweep->options;
    printf("%s --graph %s --world-size %d", path, sweep->entry->function->name,
           options->world_size);
    for (int i = 0; i < options->settings.count; i++)
        printf(" --set %s=%s", options->settings.items[i].name, options->settings.items[i].value);
    printf("\n");
    (void)fflush(stdout);
}

/* True if the tape makes a sound model. */
static bool feed(Arena *arena, Bytes tape) {
    if (tape.length < HEAD_BYTES)
        return false;
    int choices = (unsigned char)tape.bytes[0];
    CheckOptions options = {
        path,         .settings = settings_of(arena, tape), .world_size = choices & 0x20 ? 3 : 2,
        .threads = 1, .keep_graphs = !(choices & 0x40),     .keep_located_types = choices & 0x80};
    Sweep sweep = {arena, &options, the_program(), the_program()->graphs};
    for (int skipped = choices % 8 % RULE_SETS; skipped; skipped--)
        sweep.entry = sweep.entry->next;
    if (getenv("DTYPEC_FUZZ_SHOW"))
        show(&sweep);

    sweep_graph(&sweep);
    expect_clear_diagnostics(sweep_diagnostics(&sweep));
    bool is_sound = true;
    for (int i = 0; i < sweep.outcomes.count; i++) {
        const Outcome *outcome = &sweep.outcomes.items[i];
        for (int j = 0; j < outcome->variants.count; j++) {
            expect_usable_variant(arena, &outcome->variants.items[j]);
            is_sound &= !outcome->variants.items[j].failed;
        }
    }
    return is_sound;
}

const FuzzTarget fuzz_evaluator = {"evaluator", make_samples, feed, mutate_bytes};
