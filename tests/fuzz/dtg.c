/* .dtg files: whatever the reader takes, the code generator must plan or refuse. */
#include <string.h>

#include "base/hash.h"
#include "formats/dtg_format.h"
#include "tests/backends/cases.h"
#include "tests/fuzz/fuzz.h"
#include "tests/support/graph_text.h"

/* An input is a file's body, as no change to a whole file would get past its checksum. */
static Samples make_samples(Arena *arena) {
    Samples samples = {0};
    for (const Case *item = cases; item->name; item++) {
        const char *dtype = arena_string(arena, item->dtypes, strcspn(item->dtypes, " "));
        Bytes file = dtg_encode(arena, graph_of(arena, "%s", case_text(arena, item, dtype)));
        PUSH(arena, &samples,
             (Bytes){file.bytes + sizeof(DtgHeader), file.length - sizeof(DtgHeader)});
    }
    return samples;
}

static Bytes with_header(Arena *arena, Bytes body) {
    DtgHeader header = {.version = DTG_VERSION,
                        .length = body.length,
                        .checksum = hash_bytes(body.bytes, body.length)};
    memcpy(header.magic, DTG_MAGIC, sizeof header.magic);
    char *file = arena_allocate(arena, sizeof header + body.length, 1);
    memcpy(file, &header, sizeof header);
    memcpy(file + sizeof header, body.bytes, body.length);
    return (Bytes){file, sizeof header + body.length};
}

static bool feed(Arena *arena, Bytes input) {
    Error error;
    Graphs graphs;
    (void)was_taken(dtg_decode_model(arena, input, &graphs, &error), &error);

    Graph *graph;
    if (!was_taken(dtg_decode(arena, with_header(arena, input), &graph, &error), &error))
        return false;
    expect_usable_graph(arena, graph);
    return true;
}

const FuzzTarget fuzz_dtg = {"dtg", make_samples, feed, mutate_bytes};
