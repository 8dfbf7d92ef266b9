#include "ptx/parser.h"

#include "ptx/opcode.h"

#include <errno.h>
#include <stdarg.h>
#include <stdio.h>

enum { LARGEST_SIZE = 1 << 30 };

void parser_fail(struct parser *parser, const char *format, ...) {
    if (parser->failed)
        return;
    parser->failed = true;
    char problem[256];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);

    struct refusal *refusal = parser->refusal;
    refusal->status = CUDA_ERROR_INVALID_PTX;
    if (parser->kernel)
        snprintf(refusal->text, sizeof refusal->text, "kernel %s, PTX line %u: %s",
                 parser->kernel->name, parser->token->line, problem);
    else
        snprintf(refusal->text, sizeof refusal->text, "PTX line %u: %s", parser->token->line,
                 problem);
}

void parser_check_memory(struct parser *parser, bool succeeded) {
    if (succeeded || parser->failed)
        return;
    parser_fail(parser, "out of memory");
    parser->refusal->status = CUDA_ERROR_OUT_OF_MEMORY;
}

const struct token *parser_peek(const struct parser *parser) {
    static const struct token end = {TOKEN_END, .text = ""};
    return parser->failed ? &end : parser->token;
}

const struct token *parser_take(struct parser *parser) {
    const struct token *token = parser_peek(parser);
    if (token->kind == TOKEN_END)
        parser_fail(parser, "the text ends too soon");
    else
        parser->token++;
    return token;
}

bool parser_accept(struct parser *parser, const char *text) {
    if (!token_is(parser_peek(parser), text))
        return false;
    parser->token++;
    return true;
}

static void fail_expecting(struct parser *parser, const char *wanted) {
    parser_fail(parser, "expected %s, found '%.*s'", wanted, TOKEN_TEXT(parser->token));
}

void parser_expect(struct parser *parser, const char *text) {
    if (!parser_accept(parser, text))
        parser_fail(parser, "expected '%s', found '%.*s'", text, TOKEN_TEXT(parser->token));
}

bool parser_closes(struct parser *parser, const char *closer) {
    if (parser_peek(parser)->kind != TOKEN_END)
        return parser_accept(parser, closer);
    parser_expect(parser, closer);
    return true;
}

const struct token *parser_skip_group(struct parser *parser, const char *opener,
                                      const char *closer) {
    const struct token *start = parser->token;
    if (!parser_accept(parser, opener))
        return NULL;
    for (long depth = 1; depth && !parser->failed;) {
        const struct token *token = parser_take(parser);
        depth += token_is(token, opener) - token_is(token, closer);
    }
    return start;
}

bool parser_skip_pragma(struct parser *parser) {
    if (!parser_accept(parser, ".pragma"))
        return false;
    while (!parser_closes(parser, ";"))
        parser_take(parser);
    return true;
}

const struct token *parse_name(struct parser *parser) {
    if (parser_peek(parser)->kind != TOKEN_WORD)
        fail_expecting(parser, "a name");
    return parser_take(parser);
}

static uint64_t parse_digits(struct parser *parser, size_t prefix_length, int base) {
    const struct token *token = parser_peek(parser);
    if (token->kind != TOKEN_NUMBER) {
        fail_expecting(parser, "a number");
        return 0;
    }
    char *end;
    errno = 0;
    uint64_t value = strtoull(token->text + prefix_length, &end, base);
    if (errno || end + (*end == 'U') != token->text + token->length)
        fail_expecting(parser, "a 64-bit integer");
    parser_take(parser);
    return value;
}

uint64_t parse_integer(struct parser *parser) {
    bool is_negative = parser_accept(parser, "-");
    uint64_t value = parse_digits(parser, 0, 0);
    return is_negative ? -value : value;
}

size_t parse_size(struct parser *parser) {
    uint64_t value = parse_integer(parser);
    if (value <= LARGEST_SIZE)
        return value;
    parser_fail(parser, "a size is too large");
    return 0;
}

static bool has_prefix(const struct token *token, char letter) {
    return token->kind == TOKEN_NUMBER && token->text[0] == '0' &&
           (token->text[1] | 0x20) == letter;
}

static bool is_decimal_fraction(const struct token *token) {
    size_t digits = strspn(token->text, "0123456789");
    return digits && digits < token->length && strchr(".eE", token->text[digits]);
}

static double parse_decimal(struct parser *parser) {
    const struct token *token = parser_peek(parser);
    char *end;
    double value = strtod(token->text, &end);
    if (end != token->text + token->length)
        fail_expecting(parser, "a number");
    parser_take(parser);
    return value;
}

uint64_t parse_literal(struct parser *parser, const struct type *type) {
    bool is_negative = parser_accept(parser, "-");
    const struct token *token = parser_peek(parser);
    const struct float_format *format = type->bits == 64 ? &format_f64 : &format_f32;
    double value;
    if (has_prefix(token, 'f') || has_prefix(token, 'd')) {
        const struct float_format *written = has_prefix(token, 'f') ? &format_f32 : &format_f64;
        uint64_t bits = parse_digits(parser, 2, 16);
        if (written == format && !is_negative)
            return bits; /* as it stands, so that a NaN keeps its payload */
        value = float_decode(written, bits);
    } else if (is_decimal_fraction(token)) {
        value = parse_decimal(parser);
    } else {
        uint64_t integer = parse_digits(parser, 0, 0);
        return is_negative ? -integer : integer;
    }
    return float_encode(format, is_negative ? -value : value, ROUND_NEAREST_EVEN);
}

const struct type *parse_type(struct parser *parser) {
    const struct token *token = parser_peek(parser);
    const struct type *type =
        token->kind == TOKEN_DIRECTIVE ? type_named(token->text + 1, token->length - 1) : NULL;
    if (!type)
        fail_expecting(parser, "a type");
    parser_take(parser);
    return type ? type : type_named("b8", 2);
}

static size_t parse_alignment(struct parser *parser) {
    size_t alignment = parser_accept(parser, ".align") ? parse_size(parser) : 1;
    if (alignment && !(alignment & (alignment - 1)))
        return alignment;
    parser_fail(parser, "an alignment is not a power of two");
    return 1;
}

struct declaration parse_declaration(struct parser *parser) {
    struct declaration declaration = {.alignment = parse_alignment(parser)};
    declaration.type = parse_type(parser);
    declaration.size = (declaration.type->bits + 7) / 8;
    if (declaration.alignment < declaration.size)
        declaration.alignment = declaration.size;
    if (parser_accept(parser, ".ptr")) {
        parser_accept(parser, ".global");
        parse_alignment(parser);
    }
    declaration.name = parse_name(parser);
    while (parser_accept(parser, "[")) {
        declaration.size *= token_is(parser_peek(parser), "]") ? 0 : parse_size(parser);
        if (declaration.size > LARGEST_SIZE)
            parser_fail(parser, "'%.*s' is too large", TOKEN_TEXT(declaration.name));
        parser_expect(parser, "]");
    }
    return declaration;
}
