/* The words, numbers, sizes and types of graph_text.h. Use it under a guard: a fault in the text
 * bails with DTYPEC_BAD_INPUT. */
#ifndef TESTS_SUPPORT_SCANNER_H
#define TESTS_SUPPORT_SCANNER_H

#include "graph/graph.h"

typedef struct {
    Arena *arena;
    SizePool *sizes;
    const char *text, *next;
} Scanner;

/* An integer is kept exactly, which a double could not do. */
typedef struct {
    bool is_integer;
    int64_t integer;
    double real;
} Number;

_Noreturn void scan_fail(Scanner *scanner, const char *wanted);

/* The next character that is no space or comment, or NUL. */
char scan_peek(Scanner *scanner);
bool scan_accept(Scanner *scanner, char mark);
void scan_expect(Scanner *scanner, char mark);

/* The next word, or "" if something else is next. Peeking also gives the character after it. */
const char *scan_peek_word(Scanner *scanner, char *following);
const char *scan_word(Scanner *scanner);
const char *scan_quoted(Scanner *scanner);

bool scan_at_number(Scanner *scanner);
Number scan_number(Scanner *scanner);
int64_t scan_integer(Scanner *scanner);
void number_store(Number number, DType dtype, void *element);

const Size *scan_size(Scanner *scanner);
Shape scan_shape(Scanner *scanner);

/* Only dtypec's own short names. DT_NO_DTYPE for any other word. */
DType dtype_named(const char *word);

#endif
