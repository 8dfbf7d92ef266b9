#include <criterion/criterion.h>

#include "base/hash.h"
#include "base/memory.h"
#include "formats/dtg_format.h"
#include "tests/support/graph_text.h"
#include "tests/support/harness.h"
#include "tests/support/random.h"

/* Every field, every kind of size, and every op whose attributes graph_add rewrites. */
static const char sample[] =
    "world(4, 3); dim(n, 1, 64); per_rank(r); x: f32[n, 4, 2 * m + 1, 6]; w = param(f32[6]);"
    "s = state(f32[6]); t = constant(i16[2], data=[1, -1]); e = constant(bool[0]);"
    "a = layer_norm(clamp(x, none, 2.5), none, w, eps=1e-5);"
    "b = conv(a, randn(f32[2, 2, 1, 3]), stride=2, padding=[0, 1], dilation=1, groups=2);"
    "c = pool(b, window=1, reduction=mean); d = attention(c, c, c, causal, scale=-0.5);"
    "f = sum(permute(d, axes=[-1, 0, 1, 2]), axes=[-1, 1], keep); g = argmax(f, axis=-1);"
    "h = slice(pad(w, before=n % 3, after=r, data=-inf), start=-n, stop=max(m, 2), step=-2);"
    "j = expand(reshape(x, [-1, 5, 1]), [2, -1, -1, n]); k = transpose(j, axes=[-1, 0]);"
    "l = cross_entropy(reshape(w, [2, 3]), t); o = index_put(w, t, bitcast(u32(7), f32));"
    "q = broadcast(concat(x, full(f32[0]), x, axis=-1), root=2, group=[2, 3]); barrier;"
    "u = opaque(q, e, c64[m * n]); v = carry(s); loop(value=i); while(size(bool, value=i < r));"
    "  if(any(g)); y = add(v, sum(arange(f32[i]))); else; end_if; z = merge(y, v);"
    "next(v, z); end_loop; set_state(v, \"s\"); output(topk(h, value=n / 2), \"größe\")";

static void print_size(Text *text, const Size *size) {
    text_format(text, " %s;", size ? size_string(text->arena, size) : "-");
}

static void print_attributes(Text *text, const Node *node) {
    const Attributes *all = &node->attributes;
    const Size *sizes[] = {all->value, all->start, all->stop, all->before, all->after};
    const Ints lists[] = {all->axes,     all->stride, all->padding,
                          all->dilation, all->window, all->group};
    text_format(text, " %s %lld %d %d %d %a %a %d %d %d", all->name ? all->name : "-",
                (long long)all->step, all->axis, all->groups, all->root, all->eps, all->scale,
                (int)all->reduction, all->keep, all->causal);
    for (int i = 0; i < COUNT_OF(sizes); i++)
        print_size(text, sizes[i]);
    for (int i = 0; i < COUNT_OF(lists); i++)
        for (int j = 0; j < lists[i].count; j++)
            text_format(text, " %d:%lld", i, (long long)lists[i].items[j]);
    for (size_t i = 0; i < node_data_bytes(node); i++)
        text_format(text, " %02x", ((const unsigned char *)all->data)[i]);
}

/* Everything about a node, without the encoder's help. */
static const char *describe(Arena *arena, const Node *node) {
    Text text = {arena};
    text_format(&text, "%s:%d:%d %s %d %s %s", node->location.file ? node->location.file : "-",
                node->location.line, node->location.column, node->scope ? node->scope : "-",
                node->implicit, op_name(node->op), type_string(arena, node->dtype, &node->shape));
    for (int i = 0; i < node->operand_count; i++)
        text_format(&text, " #%d", node->operands[i] ? node->operands[i]->id : -1);
    print_attributes(&text, node);
    for (const Requirement *wanted = node->requirements; wanted; wanted = wanted->next) {
        print_size(&text, wanted->left);
        print_size(&text, wanted->right);
    }
    return text_string(&text);
}

static Graph *sample_graph(const char *preamble) {
    Graph *graph = graph_of(test_arena(), "%s\n%s", preamble, sample);
    cr_assert_eq(graph_add(graph, &(Node){OP_BARRIER, .scope = "layer.3"}, NULL, NULL), DTYPEC_OK);
    return graph;
}

static bool same_bytes(Bytes a, Bytes b) {
    return a.length == b.length && !memcmp(a.bytes, b.bytes, a.length);
}

Test(dtg, gives_back_the_graph_that_it_was_given) {
    const Graph *graph = sample_graph("");
    Bytes bytes = dtg_encode(test_arena(), graph);
    Graph *copy;
    Error error;
    cr_assert_eq(dtg_decode(test_arena(), bytes, &copy, &error), DTYPEC_OK, "%s", error.message);
    cr_expect(!strcmp(copy->name, graph->name) && copy->rank == 3 && copy->world_size == 4);
    cr_assert_eq(copy->nodes.count, graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++)
        cr_expect_str_eq(describe(test_arena(), copy->nodes.items[i]),
                         describe(test_arena(), graph->nodes.items[i]));
    cr_assert_eq(size_symbol_count(copy->sizes), size_symbol_count(graph->sizes));
    for (int i = 0; i < size_symbol_count(graph->sizes); i++) {
        const Symbol *a = size_symbol_at(graph->sizes, i);
        const Symbol *b = size_symbol_at(copy->sizes, i);
        cr_expect(!strcmp(a->name, b->name) && a->kind == b->kind && a->range.low == b->range.low &&
                  a->range.high == b->range.high);
    }
    cr_expect(same_bytes(dtg_encode(test_arena(), copy), bytes));
}

Test(dtg, does_not_depend_on_what_else_the_pool_holds) {
    cr_expect(same_bytes(dtg_encode(test_arena(), sample_graph("")),
                         dtg_encode(test_arena(), sample_graph("dim(unused, 1, 2)"))));
}

Test(dtg, reads_a_graph_whose_bounds_narrowed_as_it_was_built) {
    Graph *graph = graph_of(test_arena(), "x: f32[n]; s = state(f32[min(n, 8)]);"
                                          "set_state(slice(x, stop=8), \"s\"); dim(n, 1, 4)");
    Error error;
    cr_assert_eq(dtg_decode(test_arena(), dtg_encode(test_arena(), graph), &graph, &error),
                 DTYPEC_OK, "%s", error.message);
    cr_expect_str_eq(size_string(test_arena(), graph->nodes.items[1]->shape.sizes[0]), "n");
}

static Bytes seal(Arena *arena, Bytes body) {
    DtgHeader header = {.version = 1, body.length, hash_bytes(body.bytes, body.length)};
    memcpy(header.magic, "\x89\x44\x54\x47\x0d\x0a\x1a\x0a", sizeof header.magic);
    Text file = {arena};
    text_append(&file, &header, sizeof header);
    text_append(&file, body.bytes, body.length);
    return (Bytes){file.bytes, file.length};
}

/* Written from docs/formats.md. If this fails, the format has changed and needs a new version. */
Test(dtg, has_the_documented_layout) {
    static const char body[] = "\5\1g\5input\1n\1x\3neg" /* strings */
                               "\1\2\0\2\x80\1"          /* symbols: n, from 1 to 64 */
                               "\1\1\1\4\1\0\2"          /* sizes: 2 * n - 1 */
                               "\0\1\0\2"                /* g, on one rank, of two nodes */
                               "\1\16\0\1\0\x20\3"       /* the input x, an f32 of that size */
                               "\4\16\1\1\0";            /* its negation */
    Bytes bytes = seal(test_arena(), (Bytes){body, sizeof body - 1});
    Graph *graph;
    Error error;
    cr_assert_eq(dtg_decode(test_arena(), bytes, &graph, &error), DTYPEC_OK, "%s", error.message);
    const Node *last = graph->nodes.items[1];
    cr_expect(last->op == OP_NEG && !strcmp(last->operands[0]->attributes.name, "x"));
    cr_expect_str_eq(type_string(test_arena(), last->dtype, &last->shape), "f32[2 * n - 1]");
    cr_expect_eq(size_range(last->shape.sizes[0]).high, 127);
    cr_expect(same_bytes(dtg_encode(test_arena(), graph), bytes));
}

static void expect_refusal(Bytes bytes, const char *words) {
    Arena arena = {0};
    Graph *graph;
    Error error = {.message = "no refusal"};
    Status status = dtg_decode(&arena, bytes, &graph, &error);
    arena_free(&arena);
    if (status != DTYPEC_BAD_INPUT || !strstr(error.message, words))
        cr_assert_fail("\"%s\" lacks \"%s\"", error.message, words);
}

Test(dtg, notices_every_truncation_and_every_flipped_byte) {
    Bytes bytes = dtg_encode(test_arena(), sample_graph(""));
    char *copy = arena_string(test_arena(), bytes.bytes, bytes.length);
    for (size_t i = 0; i < bytes.length; i++) {
        expect_refusal((Bytes){copy, i}, i ? "truncated" : "empty");
        copy[i] ^= 0x10;
        expect_refusal((Bytes){copy, bytes.length}, i < 4    ? "not a graph"
                                                    : i < 8  ? "copied as text"
                                                    : i < 16 ? "reads version 1"
                                                    : i < 24 ? "calls for"
                                                             : "checksum");
        copy[i] ^= 0x10;
    }
    expect_refusal((Bytes){copy, bytes.length + 1}, "damaged");
    expect_refusal(get_file(test_arena(), SOURCE_DIR "/tests/graph/data/unusual.safetensors"),
                   "a safetensors file");
}

/* Whatever is accepted must itself survive a round trip. Returns whether it was accepted. */
static bool try_body(Bytes body) {
    Arena arena = {0};
    Graph *graph;
    Error error;
    Status status = dtg_decode(&arena, seal(&arena, body), &graph, &error);
    if (status ? status != DTYPEC_BAD_INPUT
               : dtg_decode(&arena, dtg_encode(&arena, graph), &graph, &error) != DTYPEC_OK)
        cr_assert_fail("%s", error.message);
    arena_free(&arena);
    return !status;
}

Test(dtg, survives_damage_under_a_good_checksum) {
    enum { TRIALS = 3000 };
    Bytes whole = dtg_encode(test_arena(), sample_graph(""));
    Bytes body = {whole.bytes + sizeof(DtgHeader), whole.length - sizeof(DtgHeader)};
    unsigned char *copy = arena_allocate(test_arena(), body.length, 1);
    Random random = {3};
    int accepted = 0;
    for (int i = 0; i < TRIALS; i++) {
        memcpy(copy, body.bytes, body.length);
        for (int changes = 1 + i % 2; changes; changes--)
            copy[random_between(&random, 0, (int64_t)body.length - 1)] =
                (unsigned char)random_between(&random, 0, i % 3 ? 20 : 255);
        size_t length = i % 50 ? body.length : random_bits(&random) % body.length;
        accepted += try_body((Bytes){(char *)copy, length});
    }
    cr_expect(accepted > 0 && accepted < TRIALS / 2, "%d were accepted", accepted);
}

static Status round_trip(void *graph, Error *error) {
    Arena *arena = ((Graph *)graph)->arena;
    return dtg_decode(arena, dtg_encode(arena, graph), &(Graph *){0}, error);
}

Test(dtg, reports_every_failed_allocation) {
    Graph graph = *graph_of(test_arena(), "x: f32[n / 2]; output(sum(add(x, 1)))");
    for (long count = 1, spare = 0; !spare; count++) {
        graph.arena = arena_child(test_arena());
        (void)memory_fail_after(count);
        Status status = guard(round_trip, &graph, NULL);
        spare = memory_fail_after(0);
        cr_assert_eq(status, spare ? DTYPEC_OK : DTYPEC_OUT_OF_MEMORY);
        arena_free(graph.arena);
    }
}
