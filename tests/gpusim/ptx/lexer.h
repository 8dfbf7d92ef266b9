/* Splits PTX into tokens, leaving out comments and line information. */
#ifndef GPUSIM_PTX_LEXER_H
#define GPUSIM_PTX_LEXER_H

#include <stdbool.h>
#include <stddef.h>
#include <string.h>

enum token_kind {
    TOKEN_END,
    TOKEN_WORD,      /* %tid.x, ld.global.L1::evict_last.f32, $L__BB0_1 */
    TOKEN_DIRECTIVE, /* .reg, .b32 */
    TOKEN_NUMBER,
    TOKEN_STRING,
    TOKEN_MARK, /* any other single character */
};

struct token {
    enum token_kind kind;
    unsigned line;
    const char *text; /* points into the source */
    size_t length;
};

#define TOKEN_TEXT(token) (int)(token)->length, (token)->text /* for "%.*s" */

/* An array that closes with TOKEN_END, for the caller to free; NULL when memory runs out. */
struct token *tokenize(const char *text);

static inline bool text_is(const char *text, size_t length, const char *word) {
    return *text == *word && strncmp(text, word, length) == 0 && word[length] == '\0';
}

static inline bool token_is(const struct token *token, const char *word) {
    return text_is(token->text, token->length, word);
}

#endif
