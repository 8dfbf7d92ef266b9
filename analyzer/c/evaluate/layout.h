/* Where the cells of an object lie among its bytes, as the C compiler would lay them out. */
#ifndef ANALYZER_C_EVALUATE_LAYOUT_H
#define ANALYZER_C_EVALUATE_LAYOUT_H

#include "analyzer/c/parse/program.h"

extern const Type byte_type; /* unsigned char */
extern const Type char_type;
extern const Type size_type; /* int64_t */

/* Whether cells that were stored as one type can be loaded as the other. Qualifiers, and the
 * difference between `long` and `long long`, do not count. */
bool same_representation(const Type *a, const Type *b);

/* One number or pointer within a type. A union counts as an array of unsigned char. */
typedef struct {
    const Type *type; /* NULL for padding */
    int cell;
    int64_t first_byte;
} Scalar;

Scalar scalar_at_byte(const Type *whole, int64_t byte);
int64_t byte_of_cell(const Type *whole, int cell);

/* Elements of one type that follow each other, in cells: `at` is the one that was asked for. */
typedef struct {
    int begin, at, end;
} Elements;

/* False unless an `element` starts at that byte of the whole. */
bool elements_at_byte(const Type *whole, int64_t byte, const Type *element, Elements *found);

/* "int32_t", "float" or "a pointer", for messages. */
const char *scalar_type_name(Arena *arena, const Type *type);

#endif
