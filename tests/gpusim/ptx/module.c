/* Reads the top level of a module: its target, variables and functions. */
#include "ptx/parser.h"

static void parse_header(struct parser *parser, unsigned architecture) {
    parser_expect(parser, ".version");
    parser_take(parser);
    parser_expect(parser, ".target");
    const struct token *name = parser_peek(parser);
    if (strncmp(name->text, "sm_", 3) != 0) {
        parser_fail(parser, "unknown target '%.*s'", TOKEN_TEXT(name));
        return;
    }
    char *variant;
    unsigned long target = strtoul(name->text + 3, &variant, 10);
    /* sm_90a runs on 9.0 alone, and sm_100f on its own family. */
    if (target > architecture || (*variant == 'a' && target != architecture) ||
        (*variant == 'f' && target / 10 != architecture / 10))
        parser_fail(parser, "PTX for %.*s cannot run on a device that is sm_%u", TOKEN_TEXT(name),
                    architecture);
    parser->module->target = (unsigned)target;
    parser_take(parser);
    if (parser_accept(parser, ","))
        parser_expect(parser, "debug");
    parser_expect(parser, ".address_size");
    parser_expect(parser, "64");
}

static uint64_t parse_initial_value(struct parser *parser, const struct type *type) {
    if (parser_peek(parser)->kind != TOKEN_WORD)
        return parse_literal(parser, type);
    bool is_wrapped = parser_accept(parser, "generic");
    if (is_wrapped)
        parser_expect(parser, "(");
    uint64_t address = parse_symbol(parser, SYMBOL_VARIABLE).value;
    if (is_wrapped)
        parser_expect(parser, ")");
    return parser_accept(parser, "+") ? address + parse_integer(parser) : address;
}

static void parse_initializer(struct parser *parser, const struct type *type,
                              struct allocation *allocation) {
    bool is_list = parser_accept(parser, "{");
    size_t size = (type->bits + 7) / 8;
    size_t offset = 0;
    do {
        uint64_t value = parse_initial_value(parser, type);
        if (offset + size > allocation->size) {
            parser_fail(parser, "too many initial values");
            return;
        }
        memcpy(allocation->bytes + offset, &value, size);
        offset += size;
    } while (is_list && parser_accept(parser, ","));
    if (is_list)
        parser_expect(parser, "}");
}

/* Returns its address. What the initializer leaves out is zero, and counts as written. */
static uint64_t allocate_variable(struct parser *parser, const struct declaration *declaration,
                                  enum allocation_kind kind) {
    if (declaration->size == 0)
        parser_fail(parser, "'%.*s' has no size", TOKEN_TEXT(declaration->name));
    if (parser->failed)
        return 0;
    struct allocation *allocation = memory_allocate(parser->device, declaration->size, kind);
    if (!allocation || !ARRAY_PUSH(parser->module->variables, allocation)) {
        if (allocation)
            memory_free(allocation);
        parser_check_memory(parser, false);
        return 0;
    }
    memory_access(allocation->address, allocation->size, ACCESS_WRITE, parser->refusal);
    if (parser_accept(parser, "="))
        parse_initializer(parser, declaration->type, allocation);
    return allocation->address;
}

static void parse_variable(struct parser *parser, enum space space) {
    struct declaration declaration = parse_declaration(parser);
    struct symbol symbol = {declaration.name, SYMBOL_VARIABLE, .space = space,
                            .size = declaration.size, .alignment = declaration.alignment};
    if (space != SPACE_SHARED)
        symbol.value =
            allocate_variable(parser, &declaration,
                              space == SPACE_CONSTANT ? ALLOCATION_CONSTANT : ALLOCATION_VARIABLE);
    parser_expect(parser, ";");
    symbol_declare(parser, symbol);
}

/* Only notes where the parts are: a body is read once all the functions it may call are known. */
static void parse_function(struct parser *parser) {
    struct symbol function = {.kind = SYMBOL_FUNCTION};
    function.results = parser_skip_group(parser, "(", ")");
    function.name = parse_name(parser);
    function.parameters = parser_skip_group(parser, "(", ")");
    while (!parser->failed && !token_is(parser->token, "{") && !token_is(parser->token, ";"))
        if (!parser_skip_pragma(parser))
            parser_take(parser);
    if (!parser_accept(parser, ";"))
        function.body = parser_skip_group(parser, "{", "}");
    symbol_declare(parser, function);
}

static void parse_top_level(struct parser *parser) {
    if (parser_accept(parser, ".visible") || parser_accept(parser, ".extern") ||
        parser_accept(parser, ".weak") || parser_skip_pragma(parser))
        return;
    if (parser_accept(parser, ".entry") || parser_accept(parser, ".func")) {
        parse_function(parser);
    } else if (parser_accept(parser, ".global")) {
        parse_variable(parser, SPACE_GLOBAL);
    } else if (parser_accept(parser, ".const")) {
        parse_variable(parser, SPACE_CONSTANT);
    } else if (parser_accept(parser, ".shared")) {
        parse_variable(parser, SPACE_SHARED);
    } else if (parser_accept(parser, ".section")) {
        parser_take(parser);
        parser_skip_group(parser, "{", "}");
    } else {
        parser_fail(parser, "unknown directive '%.*s'", TOKEN_TEXT(parser->token));
    }
}

static void build_kernels(struct parser *parser) {
    struct module *module = parser->module;
    parser->module_symbol_count = parser->symbols.count;
    for (size_t i = 0; i < parser->module_symbol_count && !parser->failed; i++) {
        struct symbol entry = parser->symbols.items[i];
        if (!entry.body || !token_is(entry.name - 1, ".entry"))
            continue;
        struct kernel kernel = {strndup(entry.name->text, entry.name->length), parser->device};
        if (!kernel.name || !ARRAY_PUSH(module->kernels, kernel)) {
            free(kernel.name);
            parser_check_memory(parser, false);
            return;
        }
        parser->kernel = &module->kernels.items[module->kernels.count - 1];
        parse_kernel(parser, &entry);
        parser->kernel = NULL;
    }
}

struct module *module_load(const char *text, int device, unsigned architecture,
                           struct refusal *refusal) {
    struct module *module = calloc(1, sizeof *module);
    struct token *tokens = tokenize(text);
    if (!module || !tokens) {
        free(module);
        free(tokens);
        *refusal = (struct refusal){CUDA_ERROR_OUT_OF_MEMORY, "out of memory"};
        return NULL;
    }
    struct parser parser = {tokens, refusal, .module = module, .device = device};
    parse_header(&parser, architecture);
    while (parser_peek(&parser)->kind != TOKEN_END)
        parse_top_level(&parser);
    build_kernels(&parser);

    free(parser.symbols.items);
    free(parser.labels.items);
    free(parser.shared_placements.items);
    free(tokens);
    if (!parser.failed)
        return module;
    module_free(module);
    return NULL;
}

void module_free(struct module *module) {
    for (size_t i = 0; i < module->kernels.count; i++) {
        struct kernel *kernel = &module->kernels.items[i];
        free(kernel->name);
        free(kernel->code.items);
        free(kernel->tables.items);
        free(kernel->presets.items);
        free(kernel->parameters.items);
        free(kernel->shared_variables.items);
    }
    for (size_t i = 0; i < module->variables.count; i++)
        memory_free(module->variables.items[i]);
    free(module->kernels.items);
    free(module->variables.items);
    free(module);
}
