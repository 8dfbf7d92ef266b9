/* Strings and sizes are numbered as the nodes first mention them, so the bytes depend neither on
 * addresses nor on what else the pool of sizes holds. */
#include <string.h>

#include "base/hash.h"
#include "base/map.h"
#include "formats/dtg_format.h"

/* Records that others refer to by number. */
typedef struct {
    Text records;
    Map numbers;
} Table;

typedef struct {
    Arena *scratch;
    Table strings, sizes;
    bool *symbol_is_used; /* by Symbol.index */
} Encoder;

static void put_unsigned(Text *out, uint64_t value) {
    do {
        unsigned char byte = (value & 0x7f) | (value > 0x7f ? 0x80 : 0);
        text_append(out, &byte, 1);
        value >>= 7;
    } while (value);
}

static void put_signed(Text *out, int64_t value) {
    put_unsigned(out, (uint64_t)value << 1 ^ (value < 0 ? UINT64_MAX : 0));
}

static void put_bytes(Text *out, const void *bytes, size_t length) {
    put_unsigned(out, length);
    text_append(out, bytes, length);
}

static void put_table(Text *out, const Table *table) {
    put_unsigned(out, table->numbers.count);
    text_append(out, table->records.bytes, table->records.length);
}

/* Numbers the record that was just appended. */
static const size_t *enter(Table *table, const void *key, size_t length) {
    size_t *number = arena_copy(table->numbers.arena, &table->numbers.count, sizeof *number);
    map_put(&table->numbers, key, length, number);
    return number;
}

static void put_string(Encoder *encoder, Text *out, const char *string) {
    const size_t *number = map_get_string(&encoder->strings.numbers, string);
    if (!number) {
        put_bytes(&encoder->strings.records, string, strlen(string));
        number = enter(&encoder->strings, string, strlen(string));
    }
    put_unsigned(out, *number);
}

/* ---- Sizes -------------------------------------------------------------------------------- */

static void put_size(Encoder *encoder, Text *out, const Size *size);

static void put_atom(Encoder *encoder, Text *out, const Atom *atom) {
    put_unsigned(out, atom->kind);
    if (atom->kind == ATOM_SYMBOL) {
        encoder->symbol_is_used[atom->symbol->index] = true;
        put_string(encoder, out, atom->symbol->name);
    } else {
        put_size(encoder, out, atom->left);
        put_size(encoder, out, atom->right);
    }
}

/* The record is made on the side, so that the sizes within it enter the table first. */
static const size_t *enter_size(Encoder *encoder, const Size *size) {
    Text record = {encoder->scratch};
    put_signed(&record, size->constant);
    put_unsigned(&record, (uint64_t)size->term_count);
    for (int i = 0; i < size->term_count; i++) {
        const Term *term = &size->terms[i];
        put_signed(&record, term->coefficient);
        put_unsigned(&record, (uint64_t)term->factor_count);
        for (int j = 0; j < term->factor_count; j++)
            put_atom(encoder, &record, term->factors[j]);
    }
    text_append(&encoder->sizes.records, record.bytes, record.length);
    return enter(&encoder->sizes, &size->id, sizeof size->id);
}

static void put_size(Encoder *encoder, Text *out, const Size *size) {
    const size_t *number = map_get(&encoder->sizes.numbers, &size->id, sizeof size->id);
    put_unsigned(out, *(number ? number : enter_size(encoder, size)));
}

/* In the pool's order, on which the canonical form of a size depends. */
static void put_symbols(Encoder *encoder, Text *out, const SizePool *pool) {
    uint64_t count = 0;
    for (int i = 0; i < size_symbol_count(pool); i++)
        count += encoder->symbol_is_used[i];
    put_unsigned(out, count);
    for (int i = 0; i < size_symbol_count(pool); i++) {
        if (!encoder->symbol_is_used[i])
            continue;
        const Symbol *symbol = size_symbol_at(pool, i);
        put_string(encoder, out, symbol->name);
        put_unsigned(out, symbol->kind);
        put_signed(out, symbol->range.low);
        put_signed(out, symbol->range.high);
    }
}

/* ---- Nodes -------------------------------------------------------------------------------- */

static bool has_field(const Node *node, DtgField field) {
    const void *member = (const char *)node + field.offset;
    switch (field.kind) {
    case PARAMETER_BOOL: return *(const bool *)member;
    case PARAMETER_INT: return *(const int *)member;
    case PARAMETER_INT64: return *(const int64_t *)member;
    case PARAMETER_REAL: return *(const double *)member != 0;
    case PARAMETER_STRING: return *(const char *const *)member;
    case PARAMETER_SIZE: return *(const Size *const *)member;
    case PARAMETER_INTS: return ((const Ints *)member)->count;
    case PARAMETER_REALS: return ((const Reals *)member)->count;
    case PARAMETER_SIZES: return ((const Shape *)member)->rank;
    case PARAMETER_ELEMENTS: return node_data_bytes(node);
    default: return false;
    }
}

static void put_ints(Text *out, const Ints *list) {
    put_unsigned(out, (uint64_t)list->count);
    for (int i = 0; i < list->count; i++)
        put_signed(out, list->items[i]);
}

static void put_reals(Text *out, const Reals *list) {
    put_unsigned(out, (uint64_t)list->count);
    text_append(out, list->items, (size_t)list->count * sizeof *list->items);
}

static void put_shape(Encoder *encoder, Text *out, const Shape *shape) {
    put_unsigned(out, (uint64_t)shape->rank);
    for (int i = 0; i < shape->rank; i++)
        put_size(encoder, out, shape->sizes[i]);
}

static void put_field(Encoder *encoder, Text *out, const Node *node, DtgField field) {
    const void *member = (const char *)node + field.offset;
    switch (field.kind) {
    case PARAMETER_INT: put_signed(out, *(const int *)member); break;
    case PARAMETER_INT64: put_signed(out, *(const int64_t *)member); break;
    case PARAMETER_REAL: text_append(out, member, sizeof(double)); break;
    case PARAMETER_STRING: put_string(encoder, out, *(const char *const *)member); break;
    case PARAMETER_SIZE: put_size(encoder, out, *(const Size *const *)member); break;
    case PARAMETER_INTS: put_ints(out, member); break;
    case PARAMETER_ELEMENTS: put_bytes(out, node->attributes.data, node_data_bytes(node)); break;
    case PARAMETER_REALS: put_reals(out, member); break;
    case PARAMETER_SIZES: put_shape(encoder, out, member); break;
    default: break; /* a flag is its bit in the mask */
    }
}

static void put_node(Encoder *encoder, Text *out, const Node *node) {
    put_string(encoder, out, dtg_op_name(encoder->scratch, node->op));
    put_unsigned(out, node->dtype);
    put_unsigned(out, (uint64_t)node->operand_count);
    for (int i = 0; i < node->operand_count; i++)
        put_unsigned(out, node->operands[i] ? (uint64_t)(node->id - node->operands[i]->id) : 0);
    if (op_takes_shape(node->op)) /* graph_add infers the other shapes again */
        put_shape(encoder, out, &node->shape);
    uint64_t mask = 0;
    for (int i = 0; i < COUNT_OF(dtg_fields); i++)
        mask |= (uint64_t)has_field(node, dtg_fields[i]) << i;
    put_unsigned(out, mask);
    for (int i = 0; i < COUNT_OF(dtg_fields); i++)
        if (mask >> i & 1)
            put_field(encoder, out, node, dtg_fields[i]);
}

static Text encode_body(Arena *scratch, const Graph *graph) {
    Encoder encoder = {.scratch = scratch,
                       .strings = {{scratch}, {scratch}},
                       .sizes = {{scratch}, {scratch}},
                       .symbol_is_used = NEW_ARRAY(scratch, bool, size_symbol_count(graph->sizes))};
    Text nodes = {scratch};
    put_string(&encoder, &nodes, graph->name);
    put_unsigned(&nodes, (uint64_t)graph->world_size);
    put_unsigned(&nodes, (uint64_t)graph->rank);
    put_unsigned(&nodes, (uint64_t)graph->nodes.count);
    for (int i = 0; i < graph->nodes.count; i++)
        put_node(&encoder, &nodes, graph->nodes.items[i]);

    Text body = {scratch};
    put_table(&body, &encoder.strings);
    put_symbols(&encoder, &body, graph->sizes); /* whose names the sizes have entered already */
    put_table(&body, &encoder.sizes);
    text_append(&body, nodes.bytes, nodes.length);
    return body;
}

Bytes dtg_encode(Arena *arena, const Graph *graph) {
    Arena *scratch = arena_child(arena);
    Text body = encode_body(scratch, graph);
    DtgHeader header = {.version = DTG_VERSION,
                        .length = body.length,
                        .checksum = hash_bytes(body.bytes, body.length)};
    memcpy(header.magic, DTG_MAGIC, sizeof header.magic);

    size_t length = sizeof header + body.length;
    char *bytes = arena_allocate(arena, length, 1);
    memcpy(bytes, &header, sizeof header);
    memcpy(bytes + sizeof header, body.bytes, body.length);
    arena_free(scratch);
    return (Bytes){bytes, length};
}

/* Rank 0 comes last, so that a file that was cut between two graphs is never taken as whole. */
Bytes dtg_encode_model(Arena *arena, Graphs graphs) {
    Text all = {arena};
    Arena *scratch = arena_child(arena);
    for (int rank = graphs.count - 1; rank >= 0; rank--) {
        Bytes one = dtg_encode(scratch, graphs.items[rank]);
        text_append(&all, one.bytes, one.length);
        arena_free(scratch);
    }
    return (Bytes){all.bytes, all.length};
}
