/* Model files as text. Each input costs a parse, so evaluator.c goes much further past it. */
#include <string.h>

#include "analyzer/analyzer.h"
#include "base/text.h"
#include "tests/fuzz/fuzz.h"

#define TESTS SOURCE_DIR "/tests/analyzer/"

static bool starts_graph(const char *line) {
    return !strncmp(line, "GRAPH(", 6) || !strncmp(line, "DT_GRAPH(", 9);
}

static void add_line(Text *text, const char *line, size_t length) {
    const char *comment = memmem(line, length, " // ", 4);
    text_append(text, line, comment ? (size_t)(comment - line) : length);
    text_put(text, "\n");
}

/* Each graph makes a sample, with all that is no graph and stands before it. */
static void split_graphs(Arena *arena, const char *line, Samples *samples) {
    Text shared = {arena}, graph = {arena};
    for (size_t length; *line; line += length + (line[length] != 0)) {
        length = strcspn(line, "\n");
        bool starts = starts_graph(line);
        if (starts)
            text_put(&graph, text_string(&shared));
        add_line(graph.length ? &graph : &shared, line, length);
        if (graph.length && (line[0] == '}' || (starts && graph.bytes[graph.length - 2] == '}'))) {
            PUSH(arena, samples, (Bytes){graph.bytes, graph.length});
            graph = (Text){arena};
        }
    }
}

static Samples make_samples(Arena *arena) {
    static const char *const paths[] = {
        TESTS "cases/dtypes.model",        TESTS "cases/joins.model",
        TESTS "cases/language.model",      TESTS "cases/misuse.model",
        TESTS "cases/ranks.model",         TESTS "cases/warnings.model",
        TESTS "semantics/constants.model", TESTS "semantics/run_time.model"};
    Samples samples = {0};
    for (int i = 0; i < COUNT_OF(paths); i++)
        split_graphs(arena, get_file(arena, paths[i]).bytes, &samples);
    return samples;
}

static bool feed(Arena *arena, Bytes input) {
    bool keep = input.length % 2;
    CheckOptions options = {"model.c", .keep_graphs = keep, .keep_located_types = keep,
                            .parse_seconds = 300};
    PUSH(arena, &options.buffers, (UnsavedText){options.path, input.bytes, input.length});
    analyzer_warm_up();
    Analysis analysis;
    Error error;
    if (!was_taken(analyze(arena, &options, &analysis, &error), &error)) {
        PROMISE(!strstr(error.message, "crashed"));
        return false;
    }
    expect_clear_diagnostics(analysis.diagnostics);
    for (int i = 0; i < analysis.variants.count; i++)
        expect_usable_variant(arena, &analysis.variants.items[i]);
    return analysis.variants.count > 0;
}

const FuzzTarget fuzz_model = {"model", make_samples, feed, mutate_text};
