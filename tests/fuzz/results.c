/* A baseline, and the results that the Python package hands over to the command. */
#include <string.h>

#include "driver/handover.h"
#include "report/baseline.h"
#include "report/render.h"
#include "tests/fuzz/fuzz.h"

static Samples one_sample(Arena *arena, const char *text) {
    Samples samples = {0};
    PUSH(arena, &samples, (Bytes){text, strlen(text)});
    return samples;
}

static Samples make_baselines(Arena *arena) {
    return one_sample(
        arena, "{\"dtypec-baseline\": 1, \"findings\": [\n"
               " {\"file\": \"m.c\", \"code\": \"operand-mismatch\", \"source\": \"y = f(x);\",\n"
               "  \"graph\": \"g\", \"message\": \"a b\", \"count\": 2, \"checked\": [\"m.c\"]},\n"
               " {\"file\": \"../a.py\", \"code\": \"index-dtype\", \"library\": \"nn.py\",\n"
               "  \"cause-file\": \"a.py\", \"cause-source\": \"x = 1\",\n"
               "  \"checked\": [\"-m a\", \"test_a.py::test_b\"]}]}\n");
}

/* What is read can be written, and then read again. */
static bool feed_baseline(Arena *arena, Bytes input) {
    const char *path = fuzz_file(arena, "baseline.json", input);
    Baseline *baseline, *again;
    Error error;
    if (!was_taken(baseline_read(arena, path, false, &baseline, &error), &error))
        return false;
    PROMISE(baseline_stale(baseline).count <= baseline->entries.count);
    PROMISE(!baseline_write(baseline, &error) &&
            !baseline_read(arena, path, false, &again, &error));
    PROMISE(again->entries.count == baseline->entries.count);
    return true;
}

const FuzzTarget fuzz_baseline = {"baseline", make_baselines, feed_baseline, mutate_text};

/* 3c613e is "<a>". */
static Samples make_handovers(Arena *arena) {
    return one_sample(
        arena,
        "{\"version\": 1, \"sources\": {\"3c613e\": \"x = f()\\ny = g(x)\\n\"}, \"findings\": [\n"
        " {\"severity\": 1, \"code\": \"operand-mismatch\", \"message\": \"a b\", \"scope\": "
        "\"m\",\n"
        "  \"location\": {\"file\": \"3c613e\", \"line\": 2, \"column\": 5, \"end_line\": 2,\n"
        "               \"end_column\": 9, \"function\": \"f\"},\n"
        "  \"own_location\": {\"file\": \"3c613e\", \"line\": 1}, \"in_library\": false,\n"
        "  \"notes\": [{\"kind\": 0, \"message\": \"c\", \"location\": {\"line\": 1}}],\n"
        "  \"fixes\": [\"d\"], \"remarks\": [\"e\"],\n"
        "  \"occurrences\": [{\"location\": {\"file\": \"3c613e\", \"line\": 2}, \"count\": "
        "3}]}],\n"
        " \"failure\": null, \"summary\": [\"f\"], \"coverage\": {\"steps\": 3}}\n");
}

static bool feed_handover(Arena *arena, Bytes input) {
    ScriptCheck check = {0};
    Map sources = {arena};
    Error error;
    const char *path = fuzz_file(arena, "results.json", input);
    if (!was_taken(handover_read(arena, path, &check, &sources, &error), &error))
        return false;
    Text text = {arena};
    report_text(&text, &check.diagnostics, &palette_plain, &sources);
    report_json(&text, &check.diagnostics);
    report_github(&text, &check.diagnostics, &sources);
    PROMISE(strlen(text.bytes) == text.length);
    return true;
}

const FuzzTarget fuzz_handover = {"handover", make_handovers, feed_handover, mutate_text};
