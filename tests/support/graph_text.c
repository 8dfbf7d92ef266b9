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

static Reals scan_reals(Scanner *scanner) {
    Numbers numbers = scan_numbers(scanner);
    double *items = NEW_ARRAY(scanner->arena, double, numbers.count);
    for (int i = 0; i < numbers.count; i++)
        items[i] = numbers.items[i].real;
    return (Reals){numbers.count, items};
}

/* ATTRIBUTE_COUNT if there is none of that name. */
static Attribute attribute_named(const char *word) {
    static const char *const names[] = {
#define ATTRIBUTE(enumerator, member, ...) #member,
#include "graph/ops.def"
    };
    Attribute attribute = 0;
    while (attribute < ATTRIBUTE_COUNT && strcmp(word, names[attribute]) != 0)
        attribute++;
    return attribute;
}

static bool is_flag(const char *word) {
    Attribute attribute = attribute_named(word);
    return attribute < ATTRIBUTE_COUNT && attribute_kind(attribute) == PARAMETER_BOOL;
}

static void parse_attribute(Parser *parser, Call *call) {
    Scanner *scanner = &parser->scanner;
    Scanner before = *scanner;
    Attribute attribute = attribute_named(scan_word(scanner));
    scan_expect(scanner, '=');
    if (attribute == ATTRIBUTE_COUNT)
        scan_fail(&before, "an attribute");
    if (call->draft.op == OP_LOOP)
        (void)size_declare(scanner->sizes, scan_peek_word(scanner, NULL), SYMBOL_TRIP,
                           (SizeRange){0, INT64_MAX});
    void *place = attribute_place(&call->draft.attributes, attribute);
    switch (attribute_kind(attribute)) {
    case PARAMETER_ELEMENTS: call->data = scan_numbers(scanner); break;
    case PARAMETER_SIZE: *(const Size **)place = scan_size(scanner); break;
    case PARAMETER_SIZES: *(Shape *)place = scan_shape(scanner); break;
    case PARAMETER_INT64: *(int64_t *)place = scan_integer(scanner); break;
    case PARAMETER_INTS: *(Ints *)place = scan_ints(scanner); break;
    case PARAMETER_REAL: *(double *)place = scan_number(scanner).real; break;
    case PARAMETER_REALS: *(Reals *)place = scan_reals(scanner); break;
    case PARAMETER_INT:
        *(int *)place = attribute == ATTRIBUTE_REDUCTION ? (int)scan_reduction(scanner)
                                                         : (int)scan_integer(scanner);
        break;
    default: scan_fail(&before, "an attribute that takes a value");
    }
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
    else if (is_flag(word) && !map_get_string(&parser->variables, word))
        *(bool *)attribute_place(attributes, attribute_named(scan_word(scanner))) = true;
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
    OpResult result = op_result(op);
    if (result.domain == DOMAIN_BOOL)
        return DT_BOOL;
    if (result.rule == RESULT_POSITIONS)
        return DT_I64;
    return result.rule == RESULT_REAL_PART ? dtype_real_part(values) : values;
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

/* topk_indices(x, value=3) is short for topk_indices(topk(x, value=3)). */
static const Node *add_with_producer(Parser *parser, Node draft, DType values) {
    Node producer = draft;
    producer.op = op_producer(draft.op);
    producer.dtype = default_dtype(producer.op, values);
    const Node *node = add_node(parser, producer);
    return add_node(parser, (Node){draft.op, draft.dtype, .operand_count = 1, .operands = &node});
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
    const Node *first = node_operand(&call.draft, 0);
    if (op_producer(op) != op && first && first->op != op_producer(op))
        return add_with_producer(parser, call.draft, values);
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
