/* Reads an instruction's operands, as its row in the opcode tables describes them. */
#include "ptx/opcode.h"
#include "ptx/parser.h"

enum { MAX_INSTRUCTIONS = 1 << 22 };

void emit(struct parser *parser, struct instruction instruction) {
    if (parser->kernel->code.count == MAX_INSTRUCTIONS)
        parser_fail(parser, "too many instructions");
    else
        parser_check_memory(parser, ARRAY_PUSH(parser->kernel->code, instruction));
}

static int parse_result(struct parser *parser) {
    return parser_accept(parser, "_") ? ROW_SINK : (int)parse_symbol(parser, SYMBOL_REGISTER).value;
}

static int parse_source(struct parser *parser, struct instruction *instruction) {
    if (parser_accept(parser, "!"))
        instruction->predicate_is_negated = true;
    if (parser_peek(parser)->kind == TOKEN_WORD)
        return named_row(parser, parser_take(parser));
    return literal_row(parser, parse_literal(parser, instruction->source_type));
}

static void parse_vector(struct parser *parser, struct instruction *instruction, bool is_result) {
    bool has_braces = parser_accept(parser, "{");
    if (!has_braces && instruction->vector > 1)
        parser_expect(parser, "{");
    for (unsigned i = 0; i < instruction->vector; i++) {
        if (i)
            parser_expect(parser, ",");
        if (is_result)
            instruction->results[i] = parse_result(parser);
        else
            instruction->sources[i] = parse_source(parser, instruction);
    }
    if (has_braces)
        parser_expect(parser, "}");
}

static void parse_address(struct parser *parser, struct instruction *instruction) {
    parser_expect(parser, "[");
    const struct token *base = parser_peek(parser);
    instruction->address = parse_source(parser, instruction);
    if (base->kind == TOKEN_WORD) {
        struct symbol symbol = symbol_find(parser, base);
        if (symbol.kind == SYMBOL_VARIABLE &&
            (instruction->space == SPACE_GENERIC || instruction->space == SPACE_PARAMETER))
            instruction->space = symbol.space;
    }
    if (instruction->space == SPACE_PARAMETER && parser->return_label != NO_LABEL)
        instruction->space = SPACE_ARGUMENT;
    if (parser_accept(parser, "+") || token_is(parser_peek(parser), "-"))
        instruction->offset = parse_integer(parser);
    parser_expect(parser, "]");

    unsigned size = instruction->vector * instruction->type->bits / 8;
    bool may_be_shared = instruction->space == SPACE_SHARED || instruction->space == SPACE_GENERIC;
    if (size > 32)
        parser_fail(parser, "no access is %u bytes wide", size);
    if (may_be_shared && size < parser->kernel->narrowest_shared_access)
        parser->kernel->narrowest_shared_access = size;
}

static void parse_table(struct parser *parser, struct instruction *instruction) {
    struct symbol table = parse_symbol(parser, SYMBOL_TABLE);
    instruction->target = (uint32_t)table.value;
    instruction->target_count = (uint32_t)table.count;
}

static void parse_operands(struct parser *parser, const char *letters,
                           struct instruction *instruction) {
    int *source = instruction->sources;
    for (const char *letter = letters; *letter; letter++) {
        if (*letter == '?' && token_is(parser_peek(parser), ";"))
            return;
        if (*letter != '?' && letter != letters)
            parser_expect(parser, ",");
        switch (*letter) {
        case 'r': instruction->results[0] = parse_result(parser); break;
        case 's': *source++ = parse_source(parser, instruction); break;
        case 'R': parse_vector(parser, instruction, true); break;
        case 'S': parse_vector(parser, instruction, false); break;
        case 'a': parse_address(parser, instruction); break;
        case 'l': instruction->target = (uint32_t)parse_symbol(parser, SYMBOL_LABEL).value; break;
        case 't': parse_table(parser, instruction); break;
        case 'p':
            instruction->results[0] = parse_result(parser);
            if (parser_accept(parser, "|"))
                instruction->results[1] = parse_result(parser);
            break;
        default: break;
        }
    }
}

/* mov packs or unpacks when an operand is in braces. Returns how many parts there are. */
static unsigned count_packed_parts(const struct token *token) {
    unsigned parts = 0;
    for (; token->kind != TOKEN_END && !token_is(token, ";") && !token_is(token, "}"); token++)
        parts += token_is(token, "{") || (parts && token_is(token, ","));
    return parts;
}

static unsigned count_commas(const struct token *token) {
    unsigned commas = 0;
    for (; token->kind != TOKEN_END && !token_is(token, ";"); token++)
        commas += token_is(token, ",");
    return commas;
}

static bool starts_with(const struct token *word, const char *prefix) {
    return strncmp(word->text, prefix, strlen(prefix)) == 0;
}

void parse_instruction(struct parser *parser, struct instruction instruction) {
    const struct token *word = parse_name(parser);
    unsigned parts = starts_with(word, "mov.") ? count_packed_parts(parser->token) : 0;
    const char *form = "";
    if (parts)
        form = token_is(parser->token, "{") ? " unpack" : " pack";
    else if ((starts_with(word, "min.") || starts_with(word, "max.")) &&
             count_commas(parser->token) == 3)
        form = " three";
    const struct opcode *opcode = opcode_decode(word, form, &instruction);
    if (!opcode) {
        parser_fail(parser, "unknown instruction '%.*s'", TOKEN_TEXT(word));
        return;
    }
    unsigned oldest = opcode_oldest_target(opcode, &instruction);
    if (oldest > parser->module->target)
        parser_fail(parser, "'%.*s' needs sm_%u, but the target is sm_%u", TOKEN_TEXT(word), oldest,
                    parser->module->target);
    if (parts == 1 || parts == 2 || parts == 4)
        instruction.vector = parts;
    parse_operands(parser, opcode->operands, &instruction);
    parser_expect(parser, ";");
    emit(parser, instruction);
}
