#include "ptx/lexer.h"

#include "core/array.h"

#include <ctype.h>

static bool is_name_character(char character) {
    return isalnum((unsigned char)character) || character == '_' || character == '$';
}

/* These two directives end with their line, not with a semicolon. */
static bool is_line_information(const char *text) {
    return (strncmp(text, ".loc", 4) == 0 && isspace((unsigned char)text[4])) ||
           (strncmp(text, ".file", 5) == 0 && isspace((unsigned char)text[5]));
}

static const char *skip_blanks(const char *text, unsigned *line) {
    for (;;) {
        if (isspace((unsigned char)*text)) {
            *line += *text++ == '\n';
        } else if ((text[0] == '/' && text[1] == '/') ||
                   (*text == '.' && is_line_information(text))) {
            text += strcspn(text, "\n");
        } else if (text[0] == '/' && text[1] == '*') {
            for (text += 2; *text && !(text[0] == '*' && text[1] == '/'); text++)
                *line += *text == '\n';
            text += *text ? 2 : 0;
        } else {
            return text;
        }
    }
}

static const char *end_of_word(const char *text) {
    for (text++;; text++) {
        if (text[0] == ':' && text[1] == ':')
            text++;
        else if (!is_name_character(*text) && *text != '.')
            return text;
    }
}

static const char *end_of_number(const char *text) {
    const char *end = end_of_word(text);
    bool is_decimal = strspn(text, "0123456789.") == (size_t)(end - text) - 1;
    bool has_signed_exponent = (end[-1] == 'e' || end[-1] == 'E') && (*end == '+' || *end == '-');
    return is_decimal && has_signed_exponent ? end_of_word(end) : end;
}

static struct token scan(const char *text, unsigned line) {
    enum token_kind kind = TOKEN_MARK;
    const char *end = text + 1;
    if (!*text) {
        kind = TOKEN_END;
        end = text;
    } else if (isdigit((unsigned char)*text)) {
        kind = TOKEN_NUMBER;
        end = end_of_number(text);
    } else if (is_name_character(*text) || *text == '%') {
        kind = TOKEN_WORD;
        end = end_of_word(text);
    } else if (*text == '.') {
        kind = TOKEN_DIRECTIVE;
        while (is_name_character(*end))
            end++;
    } else if (*text == '"') {
        kind = TOKEN_STRING;
        end += strcspn(end, "\"\n");
        end += *end == '"';
    }
    return (struct token){kind, line, text, (size_t)(end - text)};
}

struct token *tokenize(const char *text) {
    ARRAY_OF(struct token) tokens = {0};
    unsigned line = 1;
    for (;;) {
        text = skip_blanks(text, &line);
        struct token token = scan(text, line);
        if (!ARRAY_PUSH(tokens, token)) {
            free(tokens.items);
            return NULL;
        }
        if (token.kind == TOKEN_END)
            return tokens.items;
        text += token.length;
    }
}
