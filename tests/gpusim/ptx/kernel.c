/* Builds a kernel from its statements. A call is inlined by reading the callee's body again. */
#include "machine/control.h"
#include "ptx/parser.h"

enum {
    MAX_DEPTH = 64,
    MAX_ROWS = 1 << 20,
    MAX_PARAMETER_SIZE = 32764,
    MAX_FRAME_SIZE = 512 << 10,
    MAX_STATIC_SHARED_SIZE = 48 << 10,
};

static void parse_block(struct parser *parser);

static uint32_t new_label(struct parser *parser) {
    parser_check_memory(parser, ARRAY_PUSH(parser->labels, 0));
    return (uint32_t)parser->labels.count - 1;
}

static void place_label(struct parser *parser, uint64_t label) {
    if (!parser->failed)
        parser->labels.items[label] = (uint32_t)parser->kernel->code.count;
}

/* A branch may come before its label, so a block's labels are declared as it opens. */
static void declare_labels(struct parser *parser) {
    long depth = 1;
    for (const struct token *token = parser_peek(parser); depth && token->kind != TOKEN_END;
         token++) {
        depth += token_is(token, "{") - token_is(token, "}");
        if (depth == 1 && token->kind == TOKEN_WORD && token_is(token + 1, ":"))
            symbol_declare(parser, (struct symbol){token, SYMBOL_LABEL, new_label(parser)});
    }
}

static void parse_registers(struct parser *parser) {
    bool is_predicate = parse_type(parser)->class == CLASS_PREDICATE;
    do {
        struct symbol symbol = {parse_name(parser), SYMBOL_REGISTER, (uint64_t)parser->next_row,
                                .is_predicate = is_predicate};
        if (parser_accept(parser, "<")) {
            symbol.count = parse_size(parser);
            parser_expect(parser, ">");
        }
        parser->next_row += symbol.count ? (int)symbol.count : 1;
        if (parser->next_row > MAX_ROWS)
            parser_fail(parser, "too many registers");
        symbol_declare(parser, symbol);
    } while (parser_accept(parser, ","));
    parser_expect(parser, ";");
    if (parser->next_row > parser->kernel->register_count)
        parser->kernel->register_count = parser->next_row;
}

static void parse_variable(struct parser *parser, enum space space) {
    struct kernel *kernel = parser->kernel;
    struct declaration declaration = parse_declaration(parser);
    parser_expect(parser, ";");
    struct symbol symbol = {declaration.name, SYMBOL_VARIABLE, .space = space,
                            .size = declaration.size, .alignment = declaration.alignment};
    if (space != SPACE_SHARED) {
        symbol.value = align_up(parser->frame_top, declaration.alignment);
        parser->frame_top = symbol.value + declaration.size;
        if (parser->frame_top > kernel->frame_size)
            kernel->frame_size = parser->frame_top;
        if (space == SPACE_LOCAL && parser->frame_top > kernel->local_size)
            kernel->local_size = parser->frame_top;
    }
    symbol_declare(parser, symbol);
}

static void parse_label(struct parser *parser) {
    struct symbol label = parse_symbol(parser, SYMBOL_LABEL);
    parser_expect(parser, ":");
    if (!parser_accept(parser, ".branchtargets")) {
        place_label(parser, label.value);
        return;
    }
    struct symbol table = {label.name, SYMBOL_TABLE, parser->kernel->tables.count};
    do {
        uint32_t entry = (uint32_t)parse_symbol(parser, SYMBOL_LABEL).value;
        parser_check_memory(parser, ARRAY_PUSH(parser->kernel->tables, entry));
        table.count++;
    } while (parser_accept(parser, ","));
    parser_expect(parser, ";");
    symbol_declare(parser, table);
}

/* Makes each name in the callee's list stand for the caller's variable in the same place. */
static void bind_arguments(struct parser *parser, const struct token *formal,
                           const struct token *actual) {
    bool wants_more = formal && !token_is(formal + 1, ")");
    bool has_more = actual && !token_is(actual + 1, ")");
    while (wants_more && has_more && !parser->failed) {
        parser->token = actual + 1;
        struct symbol symbol = parse_symbol(parser, SYMBOL_VARIABLE);
        actual = parser->token;
        has_more = token_is(actual, ",");

        parser->token = formal + 1;
        parser_expect(parser, ".param");
        symbol.name = parse_declaration(parser).name;
        formal = parser->token;
        wants_more = token_is(formal, ",");
        symbol_declare(parser, symbol);
    }
    if (wants_more || has_more)
        parser_fail(parser, "a call has the wrong number of arguments");
}

static void parse_call(struct parser *parser, struct instruction guarded) {
    const struct token *results = parser_skip_group(parser, "(", ")");
    if (results)
        parser_expect(parser, ",");
    struct symbol callee = parse_symbol(parser, SYMBOL_FUNCTION);
    const struct token *arguments =
        parser_accept(parser, ",") ? parser_skip_group(parser, "(", ")") : NULL;
    if (!parser->failed && token_is(callee.name, "__assertfail")) {
        parser_expect(parser, ";");
        guarded.execute = execute_assertion;
        emit(parser, guarded);
        return;
    }
    if (!callee.body)
        parser_fail(parser, "'%.*s' is not defined in the module", TOKEN_TEXT(callee.name));
    parser_expect(parser, ";");
    if (parser->failed)
        return;

    const struct token *resume = parser->token;
    size_t caller_start = parser->function_start;
    size_t callee_start = parser->symbols.count;
    uint32_t caller_return = parser->return_label;
    bind_arguments(parser, callee.results, results);
    bind_arguments(parser, callee.parameters, arguments);
    parser->function_start = callee_start;
    parser->return_label = new_label(parser);
    if (guarded.guard != ROW_SINK) {
        guarded.execute = execute_branch;
        guarded.guard_is_negated = !guarded.guard_is_negated;
        guarded.target = parser->return_label;
        emit(parser, guarded);
    }
    parser->token = callee.body;
    parse_block(parser);
    place_label(parser, parser->return_label);

    parser->token = resume;
    parser->function_start = caller_start;
    parser->symbols.count = callee_start;
    parser->return_label = caller_return;
}

static void parse_guarded(struct parser *parser) {
    struct instruction instruction = {.line = parser->token->line};
    if (parser_accept(parser, "@")) {
        instruction.guard_is_negated = parser_accept(parser, "!");
        instruction.guard = (int)parse_symbol(parser, SYMBOL_REGISTER).value;
    }
    if (parser_accept(parser, "call") || parser_accept(parser, "call.uni")) {
        parse_call(parser, instruction);
    } else if (parser_accept(parser, "ret") || parser_accept(parser, "ret.uni")) {
        parser_expect(parser, ";");
        instruction.execute = parser->return_label == NO_LABEL ? execute_exit : execute_branch;
        instruction.target = parser->return_label;
        emit(parser, instruction);
    } else {
        parse_instruction(parser, instruction);
    }
}

static void parse_statement(struct parser *parser) {
    const struct token *token = parser_peek(parser);
    if (token_is(token, "{")) {
        parse_block(parser);
    } else if (token->kind == TOKEN_WORD && token_is(token + 1, ":")) {
        parse_label(parser);
    } else if (parser_accept(parser, ".reg")) {
        parse_registers(parser);
    } else if (parser_accept(parser, ".local")) {
        parse_variable(parser, SPACE_LOCAL);
    } else if (parser_accept(parser, ".param")) {
        parse_variable(parser, SPACE_ARGUMENT);
    } else if (parser_accept(parser, ".shared")) {
        parse_variable(parser, SPACE_SHARED);
    } else if (!parser_skip_pragma(parser) && !parser_accept(parser, ";")) {
        parse_guarded(parser);
    }
}

/* The rows and frame space of a block are free again once it closes. */
static void parse_block(struct parser *parser) {
    size_t symbol_count = parser->symbols.count;
    int next_row = parser->next_row;
    size_t frame_top = parser->frame_top;
    if (++parser->depth > MAX_DEPTH)
        parser_fail(parser, "calls nest too deeply; recursion is not supported");
    parser_expect(parser, "{");
    declare_labels(parser);
    while (!parser_closes(parser, "}"))
        parse_statement(parser);
    parser->depth--;
    parser->symbols.count = symbol_count;
    parser->next_row = next_row;
    parser->frame_top = frame_top;
}

static void parse_parameters(struct parser *parser) {
    struct kernel *kernel = parser->kernel;
    parser_expect(parser, "(");
    while (!parser_closes(parser, ")")) {
        if (kernel->parameters.count)
            parser_expect(parser, ",");
        parser_expect(parser, ".param");
        struct declaration declaration = parse_declaration(parser);
        struct extent extent = {align_up(kernel->parameter_size, declaration.alignment),
                                declaration.size};
        kernel->parameter_size = extent.offset + extent.size;
        parser_check_memory(parser, ARRAY_PUSH(kernel->parameters, extent));
        symbol_declare(parser, (struct symbol){declaration.name, SYMBOL_VARIABLE, extent.offset,
                                               .space = SPACE_PARAMETER});
    }
}

static void parse_block_shape(struct parser *parser, unsigned shape[3]) {
    for (int axis = 0; axis < 3; axis++) {
        shape[axis] = axis == 0 || parser_accept(parser, ",") ? (unsigned)parse_size(parser) : 1;
        if (shape[axis] == 0 || shape[axis] > 1024)
            parser_fail(parser, "launch bounds are out of range");
    }
}

static void parse_launch_bounds(struct parser *parser) {
    for (;;) {
        if (parser_accept(parser, ".maxntid")) {
            unsigned shape[3];
            parse_block_shape(parser, shape);
            parser->kernel->max_threads = shape[0] * shape[1] * shape[2];
        } else if (parser_accept(parser, ".reqntid")) {
            parse_block_shape(parser, parser->kernel->required_block);
        } else if (parser_accept(parser, ".minnctapersm") || parser_accept(parser, ".maxnreg")) {
            parse_size(parser);
        } else if (!parser_skip_pragma(parser)) {
            return;
        }
    }
}

static void check_limit(struct parser *parser, const char *what, size_t size, size_t limit) {
    if (size > limit)
        parser_fail(parser, "%zu bytes of %s exceed the limit of %zu", size, what, limit);
}

static void resolve_label(struct parser *parser, uint32_t *target) {
    *target = parser->labels.items[*target];
    parser->kernel->code.items[*target].is_label = true;
}

static void resolve_labels(struct parser *parser) {
    struct kernel *kernel = parser->kernel;
    for (size_t i = 0; i < kernel->code.count; i++)
        if (kernel->code.items[i].execute == execute_branch)
            resolve_label(parser, &kernel->code.items[i].target);
    for (size_t i = 0; i < kernel->tables.count; i++)
        resolve_label(parser, &kernel->tables.items[i]);
}

void parse_kernel(struct parser *parser, const struct symbol *entry) {
    struct kernel *kernel = parser->kernel;
    kernel->register_count = ROW_FIRST_REGISTER;
    parser->next_row = ROW_FIRST_REGISTER;
    parser->labels.count = 0;
    parser->shared_placements.count = 0;
    parser->return_label = NO_LABEL;
    parser->function_start = parser->symbols.count = parser->module_symbol_count;

    parser->token = entry->name + 1;
    if (entry->parameters)
        parse_parameters(parser);
    parse_launch_bounds(parser);
    parse_block(parser);
    emit(parser, (struct instruction){execute_exit, .line = parser->token[-1].line});

    check_limit(parser, "parameters", kernel->parameter_size, MAX_PARAMETER_SIZE);
    check_limit(parser, "local memory", kernel->frame_size, MAX_FRAME_SIZE);
    check_limit(parser, "static shared memory", kernel->static_shared_size, MAX_STATIC_SHARED_SIZE);
    if (parser->failed)
        return;
    kernel->dynamic_shared_limit = MAX_STATIC_SHARED_SIZE - kernel->static_shared_size;
    resolve_labels(parser);
    parser_check_memory(parser, rank_instructions(kernel) && share_rows(kernel));
}
