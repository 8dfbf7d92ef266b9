#include "tests/support/scanner.h"

#include <ctype.h>
#include <stdlib.h>
#include <string.h>

void scan_fail(Scanner *scanner, const char *wanted) {
    (void)scan_peek(scanner);
    bail(DTYPEC_BAD_INPUT, "expected %s at \"%.40s\"", wanted, scanner->next);
}

char scan_peek(Scanner *scanner) {
    for (;;) {
        scanner->next += strspn(scanner->next, " \t\n");
        if (*scanner->next != '#')
            return *scanner->next;
        scanner->next += strcspn(scanner->next, "\n");
    }
}

bool scan_accept(Scanner *scanner, char mark) {
    bool found = scan_peek(scanner) == mark;
    scanner->next += found;
    return found;
}

void scan_expect(Scanner *scanner, char mark) {
    if (!scan_accept(scanner, mark))
        scan_fail(scanner, (char[]){'`', mark, '`', '\0'});
}

/* ---- Words -------------------------------------------------------------------------------- */

const char *scan_peek_word(Scanner *scanner, char *following) {
    bool starts = isalpha((unsigned char)scan_peek(scanner));
    Scanner ahead = *scanner;
    while (starts && (isalnum((unsigned char)*ahead.next) || *ahead.next == '_'))
        ahead.next++;
    const char *word =
        arena_string(scanner->arena, scanner->next, (size_t)(ahead.next - scanner->next));
    if (following)
        *following = scan_peek(&ahead);
    return word;
}

const char *scan_word(Scanner *scanner) {
    const char *word = scan_peek_word(scanner, NULL);
    if (!word[0])
        scan_fail(scanner, "a name");
    scanner->next += strlen(word);
    return word;
}

const char *scan_quoted(Scanner *scanner) {
    scan_expect(scanner, '"');
    size_t length = strcspn(scanner->next, "\"");
    const char *string = arena_string(scanner->arena, scanner->next, length);
    scanner->next += length;
    scan_expect(scanner, '"');
    return string;
}

DType dtype_named(const char *word) {
    DType dtype = dtype_parse(word);
    return strcmp(dtype_name(dtype), word) ? DT_NO_DTYPE : dtype;
}

/* ---- Numbers ------------------------------------------------------------------------------ */

bool scan_at_number(Scanner *scanner) {
    const char *word = scan_peek_word(scanner, NULL);
    char first = scan_peek(scanner);
    return isdigit((unsigned char)first) || first == '-' || !strcmp(word, "inf") ||
           !strcmp(word, "nan");
}

Number scan_number(Scanner *scanner) {
    if (!scan_at_number(scanner))
        scan_fail(scanner, "a number");
    char *real_end;
    char *integer_end;
    Number number = {.real = strtod(scanner->next, &real_end),
                     .integer = (int64_t)strtoull(scanner->next, &integer_end, 10)};
    if (real_end == scanner->next)
        scan_fail(scanner, "a number");
    number.is_integer = integer_end == real_end;
    scanner->next = real_end;
    return number;
}

int64_t scan_integer(Scanner *scanner) {
    Scanner before = *scanner;
    Number number = scan_number(scanner);
    if (!number.is_integer)
        scan_fail(&before, "an integer");
    return number.integer;
}

void number_store(Number number, DType dtype, void *element) {
    if (number.is_integer && dtype_is_integer(dtype))
        dtype_store_integer(dtype, element, number.integer);
    else
        dtype_store_real(dtype, element, number.real);
}

/* ---- Sizes -------------------------------------------------------------------------------- */

static const Size *scan_extreme(Scanner *scanner, bool is_minimum) {
    const Size *left = scan_size(scanner);
    scan_expect(scanner, ',');
    const Size *right = scan_size(scanner);
    scan_expect(scanner, ')');
    return (is_minimum ? size_minimum : size_maximum)(scanner->sizes, left, right);
}

static const Size *scan_factor(Scanner *scanner) {
    SizePool *sizes = scanner->sizes;
    if (scan_accept(scanner, '-'))
        return size_subtract(sizes, size_constant(sizes, 0), scan_factor(scanner));
    if (scan_at_number(scanner))
        return size_constant(sizes, scan_integer(scanner));
    if (scan_accept(scanner, '(')) {
        const Size *inner = scan_size(scanner);
        scan_expect(scanner, ')');
        return inner;
    }
    const char *word = scan_word(scanner);
    if (!strcmp(word, "end"))
        return size_constant(sizes, DT_END);
    if ((!strcmp(word, "min") || !strcmp(word, "max")) && scan_accept(scanner, '('))
        return scan_extreme(scanner, !strcmp(word, "min"));
    const Symbol *symbol = size_find_symbol(sizes, word);
    return size_of_symbol(
        sizes, symbol ? symbol : size_declare(sizes, word, SYMBOL_DIM, (SizeRange){0, INT64_MAX}));
}

enum { COMPARISON, SUM, PRODUCT, FACTOR };

static const struct {
    char mark;
    int level;
    const Size *(*apply)(SizePool *, const Size *, const Size *);
} operators[] = {
    {'<', COMPARISON, size_less},  {'+', SUM, size_add},        {'-', SUM, size_subtract},
    {'*', PRODUCT, size_multiply}, {'/', PRODUCT, size_divide}, {'%', PRODUCT, size_remainder},
};

/* Its place in `operators`, or -1. */
static int accept_operator(Scanner *scanner, int level) {
    for (int i = 0; i < COUNT_OF(operators); i++)
        if (operators[i].level == level && scan_accept(scanner, operators[i].mark))
            return i;
    return -1;
}

static const Size *scan_level(Scanner *scanner, int level) {
    if (level == FACTOR)
        return scan_factor(scanner);
    const Size *left = scan_level(scanner, level + 1);
    for (int found; (found = accept_operator(scanner, level)) >= 0;)
        left = operators[found].apply(scanner->sizes, left, scan_level(scanner, level + 1));
    return left;
}

const Size *scan_size(Scanner *scanner) {
    Scanner before = *scanner;
    const Size *size = scan_level(scanner, COMPARISON);
    if (size_pool_take_fault(scanner->sizes))
        scan_fail(&before, "a size that neither overflows nor divides by zero");
    return size;
}

Shape scan_shape(Scanner *scanner) {
    Shape shape = {0};
    scan_expect(scanner, '[');
    while (!scan_accept(scanner, ']')) {
        if (shape.rank == MAX_RANK)
            scan_fail(scanner, "`]`");
        if (shape.rank)
            scan_expect(scanner, ',');
        shape.sizes[shape.rank++] = scan_size(scanner);
    }
    return shape;
}
