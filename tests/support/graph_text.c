#include "tests/support/graph_text.h"

#include <string.h>

#include "base/map.h"
#include "tests/support/harness.h"
#include "tests/support/scanner.h"

typedef struct {
    Scanner scanner;
    Graph *graph;
    Map variables;
} Parser;

typedef ARRAY(Number) Numbers;

/* An operand. A literal has no node until the op's dtype is known. */
typedef struct {
    const Node *node;
    const char *variable;
    bool is_literal;
    Number literal;
} Operand;

typedef struct {
    Node draft;
    ARRAY(Operand) operands;
    Numbers data;
} Call;

static const Node *add_node(Parser *parser, Node draft) {
    const Scanner *scanner = &parser->scanner;
    draft.location = (Location){"graph", 1, 1};
    for (const char *at = scanner->text; at < scanner->next; at++) {
        draft.location.line += *at == '\n';
        draft.location.column = *at == '\n' ? 1 : draft.location.column + 1;
    }
    const Node *node;
    Error error;
    if (graph_add(parser->graph, &draft, &node, &error))
        bail(error.status, "%s", error.message);
    return node;
}

static const Node *add_literal(Parser *parser, DType dtype, Number number) {
    char element[DTYPE_MAX_BYTES] = {0};
    number_store(number, dtype, element);
    return add_node(parser, (Node){OP_FULL, dtype, .attributes.data = element, .implicit = true});
}

/* ---- Attributes --------------------------------------------------------------------------- */

static Numbers scan_numbers(Scanner *scanner) {
    Numbers numbers = {0};
    if (!scan_accept(scanner, '[')) {
        PUSH(scanner->arena, &numbers, scan_number(scanner));
        return numbers;
    }
    while (!scan_accept(scanner, ']')) {
        if (numbers.count)
            scan_expect(scanner, ',');
        PUSH(scanner->arena, &numbers, scan_number(scanner));
    }
    return numbers;
}

static Ints scan_ints(Scanner *scanner) {
    Numbers numbers = scan_numbers(scanner);
    int64_t *items = NEW_ARRAY(scanner->arena, int64_t, numbers.count);
    for (int i = 0; i < numbers.count; i++)
        items[i] = numbers.items[i].integer;
    return (Ints){numbers.count, items};
}

static dt_reduction scan_reduction(Scanner *scanner) {
    static const char *const names[] = {"default", "sum", "mean", "max", "min", "none"};
    Scanner before = *scanner;
    const char *word = scan_word(scanner);
    for (int i = 0; i < COUNT_OF(names); i++)
        if (!strcmp(word, names[i]))
            return (dt_reduction)i;
    scan_fail(&before, "a reduction");
}

static void parse_attribute(Parser *parser, Call *call) {
    Scanner *scanner = &parser->scanner;
    Scanner before = *scanner;
    const char *word = scan_word(scanner);
    scan_expect(scanner, '=');
    if (call->draft.op == OP_LOOP)
        (void)size_declare(scanner->sizes, scan_peek_word(scanner, NULL), SYMBOL_TRIP,
                           (SizeRange){0, INT64_MAX});
    if (!strcmp(word, "data")) {
        call->data = scan_numbers(scanner);
        return;
    }
#define ATTRIBUTE(name, value)                 \
    if (!strcmp(word, #name)) {                \
        call->draft.attributes.name = (value); \
        return;                                \
    }
    ATTRIBUTE(value, scan_size(scanner))
    ATTRIBUTE(start, scan_size(scanner))
    ATTRIBUTE(stop, scan_size(scanner))
    ATTRIBUTE(before, scan_size(scanner))
    ATTRIBUTE(after, scan_size(scanner))
    ATTRIBUTE(step, scan_integer(scanner))
    ATTRIBUTE(axis, (int)scan_integer(scanner))
    ATTRIBUTE(groups, (int)scan_integer(scanner))
    ATTRIBUTE(root, (int)scan_integer(scanner))
    ATTRIBUTE(axes, scan_ints(scanner))
    ATTRIBUTE(stride, scan_ints(scanner))
    ATTRIBUTE(padding, scan_ints(scanner))
    ATTRIBUTE(dilation, scan_ints(scanner))
    ATTRIBUTE(window, scan_ints(scanner))
    ATTRIBUTE(group, scan_ints(scanner))
    ATTRIBUTE(eps, scan_number(scanner).real)
    ATTRIBUTE(scale, scan_number(scanner).real)
    ATTRIBUTE(reduction, scan_reduction(scanner))
#undef ATTRIBUTE
    scan_fail(&before, "an attribute");
}

/* ---- Calls -------------------------------------------------------------------------------- */

static Operand parse_operand(Parser *parser, const char *assigned);

static void parse_type(Scanner *scanner, Node *draft) {
    if (scan_peek(scanner) != '[')
        draft->dtype = dtype_named(scan_word(scanner));
    if (scan_peek(scanner) == '[')
        draft->shape = scan_shape(scanner);
}

static void parse_argument(Parser *parser, Call *call) {
    Scanner *scanner = &parser->scanner;
    Attributes *attributes = &call->draft.attributes;
    char following;
    const char *word = scan_peek_word(scanner, &following);
    if (word[0] && following == '=')
        parse_attribute(parser, call);
    else if (scan_peek(scanner) == '"')
        attributes->name = scan_quoted(scanner);
    else if (scan_peek(scanner) == '[' || (dtype_named(word) && following != '('))
        parse_type(scanner, &call->draft);
    else if (!strcmp(word, "keep"))
        attributes->keep = scan_word(scanner);
    else if (!strcmp(word, "causal"))
        attributes->causal = scan_word(scanner);
    else
        PUSH(scanner->arena, &call->operands, parse_operand(parser, NULL));
}

/* Of the first operand that has a node and is no condition. */
static DType value_dtype(const Call *call) {
    bool chooses = op_traits(call->draft.op)->signature == SIGNATURE_CHOICE;
    for (int i = chooses; i < call->operands.count; i++)
        if (call->operands.items[i].node)
            return call->operands.items[i].node->dtype;
    return call->draft.dtype;
}

static DType default_dtype(Op op, DType values) {
    if (op_traits(op)->signature == SIGNATURE_PREDICATE || op == OP_ANY || op == OP_ALL)
        return DT_BOOL;
    if (op == OP_ARGMAX || op == OP_TOPK_INDICES)
        return DT_I64;
    return op == OP_ABS || op == OP_NORM ? dtype_real_part(values) : values;
}

static const char *default_name(const Call *call, const char *assigned) {
    switch (call->draft.op) {
    case OP_INPUT:
    case OP_PARAM:
    case OP_STATE:
    case OP_OPAQUE: return assigned;
    case OP_OUTPUT:
    case OP_SET_STATE: {
        const char *variable = call->operands.count ? call->operands.items[0].variable : NULL;
        return assigned ? assigned : variable ? variable : "out";
    }
    default: return NULL;
    }
}

static const void *pack_data(Parser *parser, const Call *call) {
    Scanner *scanner = &parser->scanner;
    const Node *draft = &call->draft;
    if (!call->data.count)
        return NULL;
    const Size *wanted = draft->op == OP_CONSTANT ? shape_count(scanner->sizes, &draft->shape)
                                                  : size_constant(scanner->sizes, 1);
    if (size_is_constant(wanted) && wanted->constant != call->data.count)
        scan_fail(scanner, "as much data as there are elements");
    size_t width = (size_t)dtype_bytes(draft->dtype);
    char *data = arena_allocate(scanner->arena, (size_t)call->data.count, width);
    for (int i = 0; i < call->data.count && width; i++)
        number_store(call->data.items[i], draft->dtype, data + (size_t)i * width);
    return data;
}

static const Node *parse_call(Parser *parser, Op op, const char *assigned) {
    Scanner *scanner = &parser->scanner;
    Call call = {{op}};
    if (scan_accept(scanner, '(')) {
        for (int count = 0; !scan_accept(scanner, ')'); count++) {
            if (count)
                scan_expect(scanner, ',');
            parse_argument(parser, &call);
        }
    }
    DType values = value_dtype(&call);
    const Node **operands = NEW_ARRAY(scanner->arena, const Node *, call.operands.count);
    for (int i = 0; i < call.operands.count; i++) {
        Operand operand = call.operands.items[i];
        operands[i] =
            operand.is_literal ? add_literal(parser, values, operand.literal) : operand.node;
    }
    call.draft.operands = operands;
    call.draft.operand_count = call.operands.count;
    if (!call.draft.dtype)
        call.draft.dtype = default_dtype(op, values);
    if (!call.draft.attributes.name)
        call.draft.attributes.name = default_name(&call, assigned);
    call.draft.attributes.data = pack_data(parser, &call);
    return add_node(parser, call.draft);
}

static const Node *parse_cast(Parser *parser, DType dtype) {
    scan_expect(&parser->scanner, '(');
    Operand operand = parse_operand(parser, NULL);
    scan_expect(&parser->scanner, ')');
    if (operand.is_literal)
        return add_literal(parser, dtype, operand.literal);
    return add_node(parser, (Node){OP_CAST, dtype, .operand_count = 1, .operands = &operand.node});
}

static Operand parse_operand(Parser *parser, const char *assigned) {
    Scanner *scanner = &parser->scanner;
    if (scan_at_number(scanner))
        return (Operand){.is_literal = true, .literal = scan_number(scanner)};
    Scanner before = *scanner;
    const char *word = scan_word(scanner);
    const Node *variable = map_get_string(&parser->variables, word);
    Op op;
    if (variable && scan_peek(scanner) != '(')
        return (Operand){variable, word};
    if (!strcmp(word, "none"))
        return (Operand){0};
    if (dtype_named(word))
        return (Operand){parse_cast(parser, dtype_named(word))};
    if (!op_find(word, &op))
        scan_fail(&before, "a variable or an op");
    return (Operand){parse_call(parser, op, assigned)};
}

/* ---- Statements --------------------------------------------------------------------------- */

static void parse_declaration(Scanner *scanner) {
    SymbolKind kind = strcmp(scan_word(scanner), "dim") ? SYMBOL_PER_RANK : SYMBOL_DIM;
    SizeRange range = {0, INT64_MAX};
    scan_expect(scanner, '(');
    const char *name = scan_word(scanner);
    if (scan_accept(scanner, ','))
        range.low = scan_integer(scanner);
    if (scan_accept(scanner, ','))
        range.high = scan_integer(scanner);
    if (!size_declare(scanner->sizes, name, kind, range))
        scan_fail(scanner, "bounds that some size meets");
    scan_expect(scanner, ')');
}

static void parse_world(Scanner *scanner, Graph *graph) {
    (void)scan_word(scanner);
    scan_expect(scanner, '(');
    graph->world_size = (int)scan_integer(scanner);
    graph->rank = scan_accept(scanner, ',') ? (int)scan_integer(scanner) : 0;
    scan_expect(scanner, ')');
}

static void parse_assignment(Parser *parser) {
    Scanner *scanner = &parser->scanner;
    const char *variable = scan_word(scanner);
    const Node *node;
    if (scan_accept(scanner, ':')) {
        Node draft = {OP_INPUT, .attributes.name = variable};
        parse_type(scanner, &draft);
        node = add_node(parser, draft);
    } else {
        scan_expect(scanner, '=');
        node = parse_operand(parser, variable).node;
    }
    if (!node)
        scan_fail(scanner, "a value with a dtype");
    map_put_string(&parser->variables, variable, (void *)node);
}

static Status parse_statements(void *context, Error *error) {
    Parser *parser = context;
    Scanner *scanner = &parser->scanner;
    while (scan_peek(scanner)) {
        if (scan_accept(scanner, ';'))
            continue;
        char following;
        const char *word = scan_peek_word(scanner, &following);
        if (following == '=' || following == ':')
            parse_assignment(parser);
        else if (!strcmp(word, "dim") || !strcmp(word, "per_rank"))
            parse_declaration(scanner);
        else if (!strcmp(word, "world"))
            parse_world(scanner, parser->graph);
        else
            (void)parse_operand(parser, NULL);
    }
    return graph_finish(parser->graph, error);
}

Status graph_parse(Arena *arena, const char *text, Graph **graph, Error *error) {
    SizePool *sizes = size_pool_new(arena);
    *graph = graph_new(arena, sizes, "test");
    Parser parser = {{arena, sizes, text, text}, *graph, {arena}};
    return guard(parse_statements, &parser, error);
}

Graph *graph_of(Arena *arena, const char *format, ...) {
    va_list arguments;
    va_start(arguments, format);
    const char *text = arena_vformat(arena, format, arguments);
    va_end(arguments);
    Graph *graph;
    Error error;
    if (graph_parse(arena, text, &graph, &error))
        give_up("%s\nin the graph: %s", error.message, text);
    return graph;
}
