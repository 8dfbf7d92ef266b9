/* The checksum catches accidents, but nothing here relies on it: every count, number and node is
 * checked as if the file had been made by hand. */
#include <inttypes.h>
#include <string.h>

#include "base/hash.h"
#include "formats/dtg_format.h"
#include "formats/foreign_file.h"
#include "formats/safetensors.h"
#include "graph/size_internal.h"

typedef struct {
    Arena *arena, *scratch;
    const char *subject; /* of messages */
    Bytes rest;
    Strings strings;
    ARRAY(const Size *) sizes;
    ARRAY(const Node *) nodes; /* the file's. Migration may add others to the graph */
    SizePool *pool;
    Graph *graph;
} Decoder;

static _Noreturn PRINTF_LIKE(2, 3) void refuse(const Decoder *decoder, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *reason = arena_vformat(decoder->scratch, format, arguments);
    va_end(arguments);
    bail(DTYPEC_BAD_INPUT, "%s holds no valid graph: %s", decoder->subject, reason);
}

/* ---- Numbers and strings ------------------------------------------------------------------ */

static const char *take(Decoder *decoder, uint64_t length) {
    if (length > decoder->rest.length)
        refuse(decoder, "it ends in the middle of a record");
    const char *bytes = decoder->rest.bytes;
    decoder->rest = (Bytes){bytes + length, decoder->rest.length - length};
    return bytes;
}

static uint64_t take_unsigned(Decoder *decoder) {
    uint64_t value = 0;
    for (int shift = 0;; shift += 7) {
        uint64_t byte = (unsigned char)*take(decoder, 1);
        if (shift == 63 && byte > 1)
            refuse(decoder, "a number has more than 64 bits");
        value |= (byte & 0x7f) << shift;
        if (byte < 0x80)
            return value;
    }
}

static int64_t take_signed(Decoder *decoder) {
    uint64_t folded = take_unsigned(decoder);
    return (int64_t)(folded >> 1 ^ (0 - (folded & 1)));
}

static int take_int(Decoder *decoder) {
    int64_t value = take_signed(decoder);
    if (value < INT_MIN || value > INT_MAX)
        refuse(decoder, "%" PRId64 " stands where 32 bits are the limit", value);
    return (int)value;
}

static int take_below(Decoder *decoder, int limit, const char *role) {
    uint64_t value = take_unsigned(decoder);
    if (value >= (uint64_t)limit)
        refuse(decoder, "%" PRIu64 " is out of range for %s", value, role);
    return (int)value;
}

/* Each item takes a byte at least, so no count makes the reader allocate much. */
static int take_count(Decoder *decoder) {
    size_t left = decoder->rest.length;
    return take_below(decoder, left < INT_MAX ? (int)left : INT_MAX, "a count");
}

static Bytes take_bytes(Decoder *decoder) {
    uint64_t length = take_unsigned(decoder);
    return (Bytes){take(decoder, length), length};
}

static const char *take_string(Decoder *decoder) {
    return decoder->strings.items[take_below(decoder, decoder->strings.count, "a string")];
}

static void take_strings(Decoder *decoder) {
    for (int left = take_count(decoder); left; left--) {
        Bytes string = take_bytes(decoder);
        if (memchr(string.bytes, 0, string.length))
            refuse(decoder, "a string has a NUL in it");
        PUSH(decoder->scratch, &decoder->strings,
             arena_string(decoder->arena, string.bytes, string.length));
    }
}

/* ---- Sizes -------------------------------------------------------------------------------- */

static void take_symbols(Decoder *decoder) {
    for (int left = take_count(decoder); left; left--) {
        const char *name = take_string(decoder);
        SymbolKind kind = (SymbolKind)take_below(decoder, SYMBOL_TRIP + 1, "a kind of symbol");
        SizeRange range;
        range.low = take_signed(decoder);
        range.high = take_signed(decoder);
        if (size_find_symbol(decoder->pool, name))
            refuse(decoder, "the size \"%s\" is declared twice", name);
        if (!size_declare(decoder->pool, name, kind, range))
            refuse(decoder, "the size \"%s\" has an empty range", name);
    }
}

static const Size *take_size(Decoder *decoder) {
    return decoder->sizes.items[take_below(decoder, decoder->sizes.count, "a size")];
}

static const Size *take_atom(Decoder *decoder) {
    AtomKind kind = (AtomKind)take_below(decoder, ATOM_LESS + 1, "a kind of factor");
    if (kind != ATOM_SYMBOL) {
        const Size *left = take_size(decoder);
        return size_combine(decoder->pool, kind, left, take_size(decoder));
    }
    const char *name = take_string(decoder);
    const Symbol *symbol = size_find_symbol(decoder->pool, name);
    if (!symbol)
        refuse(decoder, "the size \"%s\" is not declared", name);
    return size_of_symbol(decoder->pool, symbol);
}

static const Size *unless_faulted(Decoder *decoder, const Size *size) {
    if (size_pool_take_fault(decoder->pool))
        refuse(decoder, "a size overflows, divides by zero or is too complex");
    return size;
}

/* By arithmetic, so that each size is canonical whatever the file says. */
static void take_sizes(Decoder *decoder) {
    SizePool *pool = decoder->pool;
    for (int left = take_count(decoder); left; left--) {
        const Size *sum = size_constant(pool, take_signed(decoder));
        for (int terms = take_count(decoder); terms; terms--) {
            const Size *product = size_constant(pool, take_signed(decoder));
            for (int factors = take_count(decoder); factors; factors--)
                product = unless_faulted(decoder, size_multiply(pool, product, take_atom(decoder)));
            sum = unless_faulted(decoder, size_add(pool, sum, product));
        }
        PUSH(decoder->scratch, &decoder->sizes, sum);
    }
}

/* ---- Nodes -------------------------------------------------------------------------------- */

static void take_operands(Decoder *decoder, Node *draft) {
    int id = decoder->nodes.count;
    draft->operand_count = take_count(decoder);
    const Node **operands = NEW_ARRAY(decoder->scratch, const Node *, draft->operand_count);
    for (int i = 0; i < draft->operand_count; i++) {
        int distance = take_below(decoder, id + 1, "an operand");
        operands[i] = distance ? decoder->nodes.items[id - distance] : NULL;
    }
    draft->operands = operands;
}

static Ints take_ints(Decoder *decoder) {
    int count = take_count(decoder);
    int64_t *items = NEW_ARRAY(decoder->scratch, int64_t, count);
    for (int i = 0; i < count; i++)
        items[i] = take_signed(decoder);
    return (Ints){count, items};
}

static Reals take_reals(Decoder *decoder) {
    int count = take_count(decoder);
    double *items = NEW_ARRAY(decoder->scratch, double, count);
    for (int i = 0; i < count; i++)
        memcpy(&items[i], take(decoder, sizeof *items), sizeof *items);
    return (Reals){count, items};
}

static Shape take_shape(Decoder *decoder) {
    Shape shape = {take_below(decoder, MAX_RANK + 1, "a number of axes")};
    for (int i = 0; i < shape.rank; i++)
        shape.sizes[i] = take_size(decoder);
    return shape;
}

/* graph_add copies as much as the node's type calls for, so that much must be there. */
static const void *take_data(Decoder *decoder, const Node *draft) {
    Bytes data = take_bytes(decoder);
    Tensor tensor = {.dtype = draft->dtype,
                     .rank = draft->op == OP_CONSTANT ? draft->shape.rank : 0};
    for (int i = 0; i < tensor.rank; i++)
        tensor.shape[i] =
            size_is_constant(draft->shape.sizes[i]) ? draft->shape.sizes[i]->constant : -1;
    size_t wanted;
    if (!tensor_bytes(&tensor, &wanted) || data.length != wanted)
        refuse(decoder, "the data of node %d does not fit its type", decoder->nodes.count);
    for (size_t i = 0; draft->dtype == DT_BOOL && i < data.length; i++)
        if (data.bytes[i] != 0 && data.bytes[i] != 1)
            refuse(decoder, "a bool is neither 0 nor 1");
    return data.bytes;
}

static void take_field(Decoder *decoder, Node *draft, DtgField field) {
    void *member = (char *)draft + field.offset;
    switch (field.kind) {
    case PARAMETER_BOOL: *(bool *)member = true; break;
    case PARAMETER_INT: *(int *)member = take_int(decoder); break;
    case PARAMETER_INT64: *(int64_t *)member = take_signed(decoder); break;
    case PARAMETER_REAL: memcpy(member, take(decoder, sizeof(double)), sizeof(double)); break;
    case PARAMETER_STRING: *(const char **)member = take_string(decoder); break;
    case PARAMETER_SIZE: *(const Size **)member = take_size(decoder); break;
    case PARAMETER_INTS: *(Ints *)member = take_ints(decoder); break;
    case PARAMETER_ELEMENTS: *(const void **)member = take_data(decoder, draft); break;
    case PARAMETER_REALS: *(Reals *)member = take_reals(decoder); break;
    case PARAMETER_SIZES: *(Shape *)member = take_shape(decoder); break;
    default: break;
    }
}

static Op find_op(Decoder *decoder, const char *name) {
    Op op;
    if (op_find(name, &op))
        return op;
    for (op = 0; op < OP_COUNT; op++)
        if (!strcmp(name, dtg_op_name(decoder->scratch, op)))
            return op;
    refuse(decoder, "dtypec " DTYPEC_VERSION " has no op \"%s\"; a newer one may", name);
}

static const Node *add_node(Decoder *decoder, const Node *draft) {
    Error reason;
    const Node *node;
    if (graph_add(decoder->graph, draft, &node, &reason))
        refuse(decoder, "at node %d, %s", decoder->nodes.count, reason.message);
    return node;
}

/* Older files have top-k as two nodes that both read x: `topk(x)` and then `topk_indices(x)`. The
 * second now selects from the first, which is added if the file lacks it. */
static void migrate_topk_indices(Decoder *decoder, Node *draft) {
    const Node *x = node_operand(draft, 0);
    const Node *topk = decoder->nodes.count ? decoder->nodes.items[decoder->nodes.count - 1] : NULL;
    if (!topk || topk->op != OP_TOPK || topk->operands[0] != x ||
        topk->attributes.value != draft->attributes.value ||
        topk->attributes.axis != draft->attributes.axis) {
        Node values = *draft;
        values.op = OP_TOPK;
        values.dtype = x ? x->dtype : DT_NO_DTYPE;
        topk = add_node(decoder, &values);
    }
    draft->operands = arena_copy(decoder->scratch, &topk, sizeof(const Node *));
    draft->attributes = (Attributes){0};
}

static void take_node(Decoder *decoder) {
    Node draft = {0};
    const char *name = take_string(decoder);
    draft.op = find_op(decoder, name);
    draft.dtype = (DType)take_below(decoder, DTYPE_COUNT, "a dtype");
    take_operands(decoder, &draft);
    if (op_takes_shape(draft.op))
        draft.shape = take_shape(decoder);
    uint64_t mask = take_unsigned(decoder);
    if (mask >> COUNT_OF(dtg_fields))
        refuse(decoder, "%s has an attribute that dtypec " DTYPEC_VERSION " lacks", name);
    for (int i = 0; i < COUNT_OF(dtg_fields); i++)
        if (mask >> i & 1)
            take_field(decoder, &draft, dtg_fields[i]);

    if (!strcmp(name, "topk_indices"))
        migrate_topk_indices(decoder, &draft);
    const Node *node = add_node(decoder, &draft);
    if (node->dtype != draft.dtype)
        refuse(decoder, "at node %d, %s has the wrong dtype", decoder->nodes.count, name);
    PUSH(decoder->scratch, &decoder->nodes, node);
}

static Status decode_body(void *context, Error *error) {
    Decoder *decoder = context;
    decoder->pool = size_pool_new(decoder->arena);
    take_strings(decoder);
    take_symbols(decoder);
    take_sizes(decoder);
    Graph *graph = graph_new(decoder->arena, decoder->pool, take_string(decoder));
    decoder->graph = graph;
    graph->world_size = take_below(decoder, INT_MAX, "a world size");
    graph->rank = take_below(decoder, graph->world_size, "a rank");
    for (int left = take_count(decoder); left; left--)
        take_node(decoder);
    if (decoder->rest.length)
        refuse(decoder, "it goes on after the last node");
    if (graph_finish(graph, error))
        refuse(decoder, "%s", error ? error->message : "");
    return DTYPEC_OK;
}

/* ---- The header --------------------------------------------------------------------------- */

static Status check_magic(Bytes bytes, const char *subject, Error *error) {
    enum { NAME_BYTES = sizeof DTG_SIGNATURE - 1, MAGIC_BYTES = sizeof DTG_MAGIC - 1 };
    size_t present = bytes.length < MAGIC_BYTES ? bytes.length : MAGIC_BYTES;
    if (present && !memcmp(bytes.bytes, DTG_MAGIC, present))
        return DTYPEC_OK;
    if (present >= NAME_BYTES && !memcmp(bytes.bytes, DTG_MAGIC, NAME_BYTES))
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s is damaged, as if it had been copied as text; build it again", subject);
    const char *kind = safetensors_recognize(bytes)
                           ? "a safetensors file, with tensors and no graph"
                           : foreign_file_describe(bytes);
    return FAIL(error, DTYPEC_BAD_INPUT, "%s is not a graph from `dtypec build`%s%s", subject,
                kind ? ": it is " : "", kind ? kind : "");
}

static Status find_body(Bytes bytes, const char *subject, Bytes *body, Error *error) {
    TRY(check_magic(bytes, subject, error));
    DtgHeader header;
    if (bytes.length < sizeof header)
        return FAIL(error, DTYPEC_BAD_INPUT, "%s is truncated: it ends inside its header", subject);
    memcpy(&header, bytes.bytes, sizeof header);
    if (header.version != DTG_VERSION)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s is in version %" PRIu64 " of the .dtg format, but dtypec " DTYPEC_VERSION
                    " reads version %d; build it again",
                    subject, header.version, DTG_VERSION);
    *body = (Bytes){bytes.bytes + sizeof header, bytes.length - sizeof header};
    if (body->length != header.length)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s is %s: %zu bytes follow its header, which calls for %" PRIu64, subject,
                    body->length < header.length ? "truncated" : "damaged", body->length,
                    header.length);
    if (hash_bytes(body->bytes, body->length) != header.checksum)
        return FAIL(error, DTYPEC_BAD_INPUT,
                    "%s is damaged: its checksum does not match; build it again", subject);
    return DTYPEC_OK;
}

static Status decode(Arena *arena, Bytes bytes, const char *subject, Graph **graph, Error *error) {
    Decoder decoder = {arena, arena_child(arena), subject};
    TRY(find_body(bytes, subject, &decoder.rest, error));
    Status status = guard(decode_body, &decoder, error);
    arena_free(decoder.scratch);
    *graph = status ? NULL : decoder.graph;
    return status;
}

Status dtg_decode(Arena *arena, Bytes bytes, Graph **graph, Error *error) {
    return decode(arena, bytes, "the model", graph, error);
}

/* ---- A graph for each rank ---------------------------------------------------------------- */

/* All of `*rest`, unless another graph follows the first. */
static Bytes take_graph(Bytes *rest) {
    DtgHeader header = {0};
    Bytes first = *rest;
    if (rest->length >= 2 * sizeof header) {
        memcpy(&header, rest->bytes, sizeof header);
        if (header.length <= rest->length - 2 * sizeof header &&
            !memcmp(rest->bytes + sizeof header + header.length, DTG_MAGIC, sizeof header.magic))
            first.length = sizeof header + header.length;
    }
    *rest = first.length < rest->length
                ? (Bytes){rest->bytes + first.length, rest->length - first.length}
                : (Bytes){0};
    return first;
}

static Status decode_model(Arena *arena, Bytes bytes, const char *subject, Graphs *graphs,
                           Error *error) {
    Graphs found = {0};
    do {
        Graph *graph;
        TRY(decode(arena, take_graph(&bytes), subject, &graph, error));
        PUSH(arena, &found, graph);
    } while (bytes.length);

    *graphs = (Graphs){0};
    for (int rank = 0; rank < found.count; rank++) {
        const Graph *graph = found.items[found.count - 1 - rank];
        if (graph->rank != rank || (found.count > 1 && graph->world_size != found.count))
            return FAIL(error, DTYPEC_BAD_INPUT,
                        "%s is truncated or damaged: it lacks a graph for each of its ranks",
                        subject);
        PUSH(arena, graphs, graph);
    }
    return DTYPEC_OK;
}

Status dtg_decode_model(Arena *arena, Bytes bytes, Graphs *graphs, Error *error) {
    return decode_model(arena, bytes, "the model", graphs, error);
}

/* Mapped, so that a checkpoint given by mistake is refused without being read. */
Status dtg_read_model(Arena *arena, const char *path, Graphs *graphs, Error *error) {
    Arena *scratch = arena_child(arena);
    Bytes bytes;
    Status status = file_map(scratch, path, &bytes, error);
    if (!status)
        status = decode_model(arena, bytes, path, graphs, error);
    arena_free(scratch);
    return status;
}
