/* The model's memory, and going back to an earlier state of it.
 *
 * Memory is a set of objects, each an array of cells. A pointer is an object, an offset and the
 * bounds that it may move in, so every access is checked.
 *
 * Going back uses an undo log. While a checkpoint is open, a store to an older object first logs
 * the cell's old value. For `if (c) x = a; else x = b;`, the evaluator takes a checkpoint and runs
 * the first arm. checkpoint_undo then restores x and returns {x: a}, and the second arm starts from
 * the same state. The cost grows with the stores that an arm makes, and not with the size of
 * memory. */
#ifndef ANALYZER_C_EVALUATE_MEMORY_H
#define ANALYZER_C_EVALUATE_MEMORY_H

#include "analyzer/c/evaluate/machine.h"

/* These give a pointer to the whole of a new object. Its cells are unset. `type` may be NULL. */
Cell new_temporary(Machine *machine, const Type *type, int cells);
Cell new_string(Machine *machine, const char *text, int cells); /* the text is not copied */

Cell address_of_variable(Machine *machine, const Variable *variable);
Cell address_of_result(Machine *machine);

const Type *array_type(Machine *machine, const Type *element, int length);

Cell cell_at(const Object *object, int offset);
void set_cell(Machine *machine, Object *object, int offset, Cell value);

/* What a value of the type takes, in the units that the pointer counts in. */
int extent_at(Cell pointer, const Type *type);

/* Halts unless `count` cells lie at the pointer; or that many bytes, at a byte pointer. */
void require_access(Machine *machine, const Tree *tree, Cell pointer, int count);
void require_writable(Machine *machine, const Tree *tree, const Object *object);

/* The value of this type at a pointer that has been checked, or is poison. The cells of a struct
 * are only copied, so they may be unset or in conflict. */
Cell load(Machine *machine, const Tree *tree, Cell pointer, const Type *type);
void store(Machine *machine, const Tree *tree, Cell pointer, const Type *type, Cell value);
void store_zeros(Machine *machine, Cell pointer, const Type *type);

/* For a cell whose value matters now: reports it if it is unset or in conflict. */
Cell use(Machine *machine, const Tree *tree, Cell cell);

/* The text at a pointer, or NULL if poison hides it. It needs no NUL after `most` characters. */
const char *load_string(Machine *machine, const Tree *tree, Cell pointer, int most);

bool same_value(Cell a, Cell b);

/* That, or pointers to equal names or shapes, which each path may have written for itself. */
bool interchangeable(Cell a, Cell b);

/* "logged.decoder.final_ln[1]". `leaf` gets the type there, or NULL if it is unknown. */
const char *path_of(Arena *arena, const Object *object, int offset, const Type **leaf);

/* ---- Checkpoints. They nest, and each must be released. ----------------------------------- */

typedef struct {
    BuilderMark builder;
    int journal, used_conflicts, pending_types;
    int born, outer_watched;
} Checkpoint;

Checkpoint checkpoint_take(Machine *machine);
void checkpoint_release(Machine *machine, const Checkpoint *checkpoint);

/* Takes back the stores since the checkpoint, and gives each cell that they changed with its last
 * value. The running function's variables from `first_dead` on are left out. */
Changes checkpoint_undo(Machine *machine, const Checkpoint *checkpoint, int first_dead);

/* Takes back everything: stores, nodes, findings and collectives. */
void checkpoint_rewind(Machine *machine, const Checkpoint *checkpoint);

#endif
