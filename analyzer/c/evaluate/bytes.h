/* Memory seen as bytes, for `void *`, cast pointers, unions and memcpy.
 *
 * An object always keeps its cells, which have the types that it was declared with. A CELL_POINTER
 * counts in cells, and so it points only at cells of its own type. Any other pointer to data is a
 * CELL_BYTE_POINTER, which counts in bytes. A load through one takes apart the cells that it
 * overlaps, and a store puts them together again:
 *
 *     int word = 0x01020304;                  one cell
 *     unsigned char *p = (void *)&word;       a byte pointer: that cell is no unsigned char
 *     p[1] = 0;                               the cell is now 0x01020004
 *
 * Only constants have bits. Pointers, tensors and run-time numbers can be moved as bytes, and come
 * out whole if their bytes stay together. */
#ifndef ANALYZER_C_EVALUATE_BYTES_H
#define ANALYZER_C_EVALUATE_BYTES_H

#include "analyzer/c/evaluate/memory.h"

/* A pointer to `from` as a pointer to `to`. Memory from malloc gets its cells from the first. */
Cell convert_pointer(Machine *machine, const Tree *tree, Cell pointer, const Type *from,
                     const Type *to);

/* The same place as a byte pointer. What is not a pointer to data is given back as it is. */
Cell as_byte_pointer(Machine *machine, const Tree *tree, Cell pointer, const Type *element);

/* A cell pointer to the elements from a byte pointer on, which may be copies. */
Cell as_elements(Machine *machine, const Tree *tree, Cell pointer, const Type *element);

/* These take byte pointers that have been checked. memory.h's load and store call the first two. */
Cell load_bytes(Machine *machine, const Tree *tree, Cell pointer, const Type *type);
void store_bytes(Machine *machine, const Tree *tree, Cell pointer, const Type *type, Cell value);
void move_bytes(Machine *machine, const Tree *tree, Cell target, Cell source, int count);
void fill_bytes(Machine *machine, const Tree *tree, Cell target, Cell byte, int count);

/* As `use`, for a CELL_BYTES: it has no value as its type. */
Cell use_bytes(Machine *machine, const Tree *tree, Cell cell);

#endif
