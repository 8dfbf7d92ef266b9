/* Reads the arguments of a built-in function.
 *
 * A reader that meets poison or reports an error marks the call as failed, and gives a harmless
 * value. So a function reads all of its arguments, and then looks once at `failed`. */
#ifndef ANALYZER_C_EVALUATE_ARGUMENTS_H
#define ANALYZER_C_EVALUATE_ARGUMENTS_H

#include "analyzer/c/evaluate/memory.h"
#include "analyzer/typing/call.h"

typedef struct {
    Cell value;
    const Tree *text; /* NULL for a field that was left out */
} Argument;

typedef struct {
    Machine *machine;
    const struct Builtin *builtin;
    const char *name;
    const Tree *tree;
    const Site *site;
    int count;
    Argument *arguments;
    bool failed;
    const Site *varies; /* why ranks may disagree on a size that has been read, or NULL */
} Call;

typedef ARRAY(Argument) Arguments;

/* Reports on the call, with the function's name in front, and marks it as failed. */
Finding *reject(Call *call, Code code, const char *format, ...) PRINTF_LIKE(3, 4);

/* For a function that the model has declared for itself, with other parameters. */
_Noreturn void misdeclared(Call *call);

/* What a compound literal says for one of its cells, or NULL. */
const Tree *entry_at(const Tree *literal, int offset);

/* How the argument is written. NULL unless its text is its own: inside the call, and not made by a
 * macro. */
const Spelling *spelling_of(const Call *call, Argument argument);

/* Puts a word under the argument, if the finding stands on the call and shows its text. */
void label_argument(Finding *finding, Argument argument, const char *text);

/* Any value but an unset one or a conflict. */
Cell read_value(Call *call, Argument argument);

const Edge *read_tensor(Call *call, Argument argument);   /* the poisoned edge on failure */
const Edge *read_optional(Call *call, Argument argument); /* NULL for DT_NONE */
Number read_number(Call *call, Argument argument);
const Size *read_size(Call *call, Argument argument); /* it may mention the rank */
int64_t read_integer(Call *call, Argument argument);
double read_real(Call *call, Argument argument);
DType read_dtype(Call *call, Argument argument, bool may_be_none);
const char *read_string(Call *call, Argument argument);
const char *read_string_up_to(Call *call, Argument argument, int most); /* as load_string */
const char *read_name(Call *call, Argument argument); /* a string that is not empty */

/* The elements from a pointer to the end of its array; none for the null pointer. */
Arguments read_array(Call *call, Argument argument);
const Size **read_sizes(Call *call, Argument argument, int *count); /* as this rank has them */
Ints read_ints(Call *call, Argument argument);

/* A collective's group and root, as a formula for all the peers. The attributes get the leading
 * rank's. `root` is NULL for all but a broadcast. Gives NULL if the peers need no formula. */
GroupFormula *read_group(Call *call, Argument group, const Argument *root, Attributes *attributes);

#endif
