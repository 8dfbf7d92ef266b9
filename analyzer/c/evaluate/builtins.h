/* The functions that a model may call without defining them: those of model.h, and a few of the C
 * library's. */
#ifndef ANALYZER_C_EVALUATE_BUILTINS_H
#define ANALYZER_C_EVALUATE_BUILTINS_H

#include "analyzer/c/evaluate/arguments.h"
#include "base/file.h"

typedef struct Builtin {
    const char *name;
    int arity; /* the least */
    Cell (*apply)(Call *call);
} Builtin;

Cell call_builtin(Machine *machine, const FunctionDecl *function, const Tree *tree,
                  const Cell *values);

/* Halts on the address of a function that has no definition, which may be null if it is weak. */
void require_defined(Machine *machine, const Tree *tree, Cell value);

/* Adds an OP_ASSERT for a number that is known only at run time. */
Cell assert_number(Machine *machine, const Tree *tree, Cell truth, const char *message);

/* Each gives NULL if it has no function of that name. */
const Builtin *find_question(const char *name);         /* questions.c */
const Builtin *find_assertion(const char *name);        /* assertions.c */
const Builtin *find_op(Arena *arena, const char *name); /* ops.c */
const Builtin *find_library_function(const char *name); /* library.c */
const Builtin *find_bytes_function(const char *name);   /* heap.c */
const Builtin *find_math_function(const char *name);    /* math.c */

/* As printf would format the arguments from `first` on. NULL after an error. */
const char *format_arguments(Call *call, int first);
Bytes format_bytes(Call *call,
                   int first); /* the same, but it may hold NULs; empty after an error */

#endif
