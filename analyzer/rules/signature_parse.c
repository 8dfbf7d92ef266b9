/* Reads rows by recursive descent. Line breaks are only spaces, and `#` begins a comment.
 *
 *     row       = name {name} "(" [parameter {"," parameter}] ")" ["->" results] {";" clause}
 *     parameter = name [":" pattern] | [name] "..." [":" pattern]
 *     pattern   = "~" variable | (formula | set) {"|" set}
 *     formula   = (variable | dtype | "?" | function "(" formula ")") ["or" formula]
 *
 * After the first mistake every token looks like the end, so the descent unwinds by itself. */
#include <ctype.h>
#include <stdlib.h>

#include "analyzer/rules/signature.h"

enum { MAX_NESTING = 8, MAX_RELEASE_DIGITS = 3 };

extern const char embedded_torch_signatures[], embedded_library_signatures[];

typedef struct {
    Arena *arena;
    const char *text, *at;
    Error *error;
    bool has_failed;
    Row row;
} Parser;

/* ---- Tokens ------------------------------------------------------------------------------- */

static void expected(Parser *parser, const char *what) {
    if (parser->has_failed)
        return;
    int line = 1, column = 1;
    for (const char *c = parser->text; c < parser->at; c++) {
        line += *c == '\n';
        column = *c == '\n' ? 1 : column + 1;
    }
    error_set(parser->error, DTYPEC_BAD_INPUT, "line %d, column %d of the signature: expected %s",
              line, column, what);
    parser->has_failed = true;
    parser->at = "";
}

static const char *next_token(Parser *parser) {
    for (;; parser->at += strcspn(parser->at, "\n")) {
        parser->at += strspn(parser->at, " \t\r\n");
        if (*parser->at != '#')
            return parser->at;
    }
}

static bool accept(Parser *parser, const char *mark) {
    bool is_there = strncmp(next_token(parser), mark, strlen(mark)) == 0;
    parser->at += is_there ? strlen(mark) : 0;
    return is_there;
}

static void require(Parser *parser, const char *mark) {
    if (!accept(parser, mark))
        expected(parser, arena_format(parser->arena, "`%s`", mark));
}

static bool is_letter(char c) {
    return isalnum((unsigned char)c) || c == '_';
}

/* A word may be qualified, as `ops.mylib::scale` is, or be a negative number. */
static size_t word_length(const char *text) {
    size_t length = text[0] == '-' && is_letter(text[1]);
    for (;; length++) {
        if (length && strncmp(text + length, "::", 2) == 0 && is_letter(text[length + 2]))
            length += 2;
        else if (length && text[length] == '.' && is_letter(text[length + 1]))
            length++;
        if (!is_letter(text[length]))
            return length;
    }
}

static const char *peek_word(Parser *parser) {
    const char *start = next_token(parser);
    return arena_string(parser->arena, start, word_length(start));
}

static const char *take_word(Parser *parser, const char *what) {
    const char *word = peek_word(parser);
    parser->at += strlen(word);
    if (!*word)
        expected(parser, what);
    return word;
}

static bool accept_word(Parser *parser, const char *word) {
    return word_length(next_token(parser)) == strlen(word) && accept(parser, word);
}

/* ---- Types -------------------------------------------------------------------------------- */

static DTypes set_named(const char *name) {
    static const struct {
        const char *name;
        DTypes set;
    } sets[] = {
        {"any", ANY},         {"number", U8 | SIGNED | FLOATS},
        {"int", U8 | SIGNED}, {"unsigned", UNSIGNED},
        {"float", FLOATS},    {"half", HALVES},
        {"fp8", FP8},         {"complex", COMPLEX},
    };
    for (int i = 0; i < COUNT_OF(sets); i++)
        if (strcmp(sets[i].name, name) == 0)
            return sets[i].set;
    DType dtype = dtype_parse(name);
    return dtype ? (DTypes)1 << dtype : 0;
}

static DTypes parse_set(Parser *parser) {
    DTypes set = 0;
    do {
        const char *name = peek_word(parser);
        parser->at += set_named(name) ? strlen(name) : 0;
        set |= set_named(name);
        if (!set_named(name))
            expected(parser, "a dtype such as bf16, or a set such as float");
    } while (accept(parser, "|"));
    return set;
}

static bool is_variable(const char *word) {
    return word[0] >= 'A' && word[0] <= 'Z' && !word[1];
}

static bool begins_formula(Parser *parser) {
    const char *word = peek_word(parser);
    return is_variable(word) || (dtype_function_named(word) && parser->at[strlen(word)] == '(');
}

static const DTypeFormula *parse_formula(Parser *parser, int depth) {
    DTypeFormula *formula = NEW(parser->arena, DTypeFormula);
    const char *word = peek_word(parser);
    if (depth > MAX_NESTING) {
        expected(parser, "a shorter formula");
    } else if (is_variable(word)) {
        formula->variable = *parser->at++;
    } else if (begins_formula(parser)) {
        formula->function = dtype_function_named(take_word(parser, "a function"));
        require(parser, "(");
        formula->argument = parse_formula(parser, depth + 1);
        require(parser, ")");
    } else if (dtype_parse(word) && set_named(word) == (DTypes)1 << dtype_parse(word)) {
        formula->constant = dtype_parse(take_word(parser, "a dtype"));
    } else if (!accept(parser, "?")) {
        expected(parser, "one dtype such as f32, a variable such as T, or `?`");
    }
    if (accept_word(parser, "or"))
        formula->otherwise = parse_formula(parser, depth + 1);
    return formula;
}

static DTypePattern parse_pattern(Parser *parser) {
    DTypePattern pattern = {.promotes = accept(parser, "~")};
    if (pattern.promotes && !is_variable(peek_word(parser)))
        expected(parser, "a variable, which is one capital letter");
    if (begins_formula(parser))
        pattern.formula = parse_formula(parser, 0);
    if (!pattern.formula || (!pattern.promotes && accept(parser, "|")))
        pattern.set = parse_set(parser);
    return pattern;
}

/* ---- Clauses ------------------------------------------------------------------------------ */

static RowParameter *take_parameter(Parser *parser) {
    for (int i = 0; i < parser->row.parameters.count; i++) {
        RowParameter *parameter = &parser->row.parameters.items[i];
        if (*parameter->name && accept_word(parser, parameter->name))
            return parameter;
    }
    expected(parser, "one of the row's parameters");
    return NEW(parser->arena, RowParameter);
}

static void parse_constraint(Parser *parser, bool is_backward) {
    RowConstraint constraint = {parse_formula(parser, 0), .is_backward = is_backward};
    require(parser, ":");
    constraint.set = parse_set(parser);
    PUSH(parser->arena, &parser->row.constraints, constraint);
}

static void parse_backward(Parser *parser) {
    parser->row.has_backward = true;
    if (begins_formula(parser)) {
        parse_constraint(parser, true);
        return;
    }
    if (accept_word(parser, "for")) {
        do
            take_parameter(parser)->leads_backward = true;
        while (accept(parser, ","));
        return;
    }
    ARRAY(RowParameter *) named = {0};
    do
        PUSH(parser->arena, &named, take_parameter(parser));
    while (accept(parser, ","));
    require(parser, ":");
    DTypePattern pattern = parse_pattern(parser);
    for (int i = 0; i < named.count; i++)
        named.items[i]->backward = pattern;
}

static void parse_autocast(Parser *parser) {
    static const char *const names[] = {
        [ROW_AUTOCAST_LOWER] = "lower",     [ROW_AUTOCAST_F16] = "f16",
        [ROW_AUTOCAST_F32] = "f32",         [ROW_AUTOCAST_WIDEST] = "widest",
        [ROW_AUTOCAST_REFUSED] = "refused",
    };
    RowAutocast kind = ROW_AUTOCAST_REFUSED;
    while (kind && !accept_word(parser, names[kind]))
        kind--;
    if (!kind)
        expected(parser, "lower, f16, f32, widest or refused");
    parser->row.autocast = kind;
    bool has_list = accept(parser, "(");
    for (int i = 0; i < parser->row.parameters.count; i++)
        parser->row.parameters.items[i].is_autocast = !has_list;
    if (!has_list)
        return;
    do
        take_parameter(parser)->is_autocast = true;
    while (accept(parser, ","));
    require(parser, ")");
}

static int parse_release(Parser *parser) {
    const char *start = next_token(parser);
    size_t major = strspn(start, "0123456789");
    size_t minor = start[major] == '.' ? strspn(start + major + 1, "0123456789") : 0;
    if (!major || !minor || major > MAX_RELEASE_DIGITS || minor > MAX_RELEASE_DIGITS) {
        expected(parser, "a release such as 2.12");
        return 0;
    }
    parser->at += major + 1 + minor;
    return (int)(strtol(start, NULL, 10) * 1000 + strtol(start + major + 1, NULL, 10));
}

static void parse_condition(Parser *parser) {
    RowCondition condition = {take_word(parser, "the name of an argument")};
    require(parser, "=");
    do
        PUSH(parser->arena, &condition.words, take_word(parser, "a word or a whole number"));
    while (accept(parser, "|"));
    PUSH(parser->arena, &parser->row.conditions, condition);
}

static void parse_message(Parser *parser) {
    RowMessage message = {*next_token(parser) == '"' ? ANY : parse_set(parser)};
    require(parser, "\"");
    size_t length = strcspn(parser->at, "\"\n");
    message.text = arena_string(parser->arena, parser->at, length);
    parser->at += length;
    if (*parser->at != '"')
        expected(parser, "a closing `\"` on the same line");
    require(parser, "\"");
    PUSH(parser->arena, &parser->row.messages, message);
}

static void parse_clause(Parser *parser) {
    if (accept_word(parser, "autocast"))
        parse_autocast(parser);
    else if (accept_word(parser, "backward"))
        parse_backward(parser);
    else if (accept_word(parser, "since"))
        parser->row.since = parse_release(parser);
    else if (accept_word(parser, "before"))
        parser->row.before = parse_release(parser);
    else if (accept_word(parser, "when"))
        parse_condition(parser);
    else if (accept_word(parser, "says"))
        parse_message(parser);
    else if (begins_formula(parser))
        parse_constraint(parser, false);
    else
        expected(parser, "a variable, autocast, backward, since, before, when or says");
}

/* ---- Rows --------------------------------------------------------------------------------- */

static void parse_parameters(Parser *parser) {
    if (accept(parser, ")"))
        return;
    RowParameter parameter;
    do {
        bool is_nameless = strncmp(next_token(parser), "...", 3) == 0;
        parameter = (RowParameter){is_nameless ? "" : take_word(parser, "a parameter")};
        parameter.is_variadic = accept(parser, "...");
        if (accept(parser, ":"))
            parameter.pattern = parse_pattern(parser);
        PUSH(parser->arena, &parser->row.parameters, parameter);
    } while (!parameter.is_variadic && accept(parser, ","));
    require(parser, ")");
}

static bool is_bound(const Row *row, char variable) {
    for (int i = 0; i < row->parameters.count; i++) {
        const RowParameter *parameter = &row->parameters.items[i];
        const DTypeFormula *forward = parameter->pattern.formula,
                           *backward = parameter->backward.formula;
        if ((forward && forward->variable == variable) ||
            (backward && backward->variable == variable))
            return true;
    }
    return false;
}

static void check_variables(Parser *parser, const DTypeFormula *formula) {
    if (!formula)
        return;
    if (formula->variable && !is_bound(&parser->row, formula->variable))
        expected(parser, arena_format(parser->arena, "a parameter of the type %c in this row",
                                      formula->variable));
    check_variables(parser, formula->argument);
    check_variables(parser, formula->otherwise);
}

static void parse_row(Parser *parser, Rows *rows) {
    Row *row = &parser->row;
    *row = (Row){0};
    (void)take_word(parser, "the name of an op");
    while (!parser->has_failed && !accept(parser, "("))
        (void)take_word(parser, "`(`");
    parse_parameters(parser);
    for (bool has_more = accept(parser, "->"); has_more; has_more = accept(parser, ","))
        PUSH(parser->arena, &row->results, parse_formula(parser, 0));
    (void)accept(parser, "...");
    while (accept(parser, ";"))
        parse_clause(parser);
    for (int i = 0; i < row->parameters.count; i++)
        check_variables(parser, row->parameters.items[i].pattern.formula);
    for (int i = 0; i < row->results.count; i++)
        check_variables(parser, row->results.items[i]);
    for (int i = 0; i < row->constraints.count; i++)
        check_variables(parser, row->constraints.items[i].formula);
    PUSH(parser->arena, rows, *row);
}

Status signature_parse(Arena *arena, const char *text, Rows *rows, Error *error) {
    Parser parser = {arena, text, text, error};
    do
        parse_row(&parser, rows);
    while (*next_token(&parser));
    return parser.has_failed ? DTYPEC_BAD_INPUT : DTYPEC_OK;
}

/* Whether the op is among the names that begin here. */
static bool lists_op(const char *names, const char *op) {
    for (size_t length; (length = word_length(names)); names += strspn(names, " \n")) {
        if (length == strlen(op) && strncmp(names, op, length) == 0)
            return true;
        names += length;
    }
    return false;
}

/* Only the op's own rows are parsed. In the rule set's file, just a row's first line is not
 * indented. */
static Status find_in(Arena *arena, const char *text, const char *op, Rows *rows, Error *error) {
    Parser parser = {arena, text, text, error};
    for (const char *line = text; line && !parser.has_failed; line = strchr(line, '\n')) {
        line += *line == '\n';
        if (lists_op(line, op)) {
            parser.at = line;
            parse_row(&parser, rows);
        }
    }
    return parser.has_failed ? DTYPEC_BAD_INPUT : DTYPEC_OK;
}

Status signature_find(Arena *arena, dt_rules rules, const char *op, Rows *rows, Error *error) {
    if (!rules_are_torch(rules))
        return DTYPEC_OK;
    TRY(find_in(arena, embedded_torch_signatures, op, rows, error));
    return find_in(arena, embedded_library_signatures, op, rows, error);
}
