/* Prints instructions as C, for both emitters, and collects the arguments that the text needs.
 *
 * No name from the model reaches the text, and nothing else that tells one layer from another. So
 * two kernels that do the same work have the same text, and are compiled once. */
#ifndef CODEGEN_EMIT_PRINT_H
#define CODEGEN_EMIT_PRINT_H

#include "codegen/fuse/kernel.h"

/* In the order in which a kernel takes them. Each is passed in 64 bits. */
typedef enum {
    ARGUMENT_INPUT,  /* the memory of `value` */
    ARGUMENT_OUTPUT, /* the memory of `value` */
    ARGUMENT_SIZE,   /* `size` */
    ARGUMENT_KEY,    /* the random key of `value` */
    ARGUMENT_SITE,   /* the id of `value`, for a fault to name */
    ARGUMENT_FAULT,  /* the memory of the run's Fault */

    /* Only CUDA's emitter asks for these. */
    ARGUMENT_INVERSE,  /* a multiplier that replaces division by `size`: see quotient_of */
    ARGUMENT_PARTIALS, /* memory for the partial results of a split row's blocks */
    ARGUMENT_PASS,     /* which of its launches this is */
} ArgumentKind;

typedef struct {
    ArgumentKind kind;
    const Value *value;
    const Size *size;
    const char *name;

    /* Counts of its loads and stores, by variance. Set by the plan. */
    uint8_t accesses[2][VARIANCES];
} Argument;

typedef ARRAY(Argument) KernelArguments;

static inline bool argument_is_tensor(const Argument *argument) {
    return argument->kind == ARGUMENT_INPUT || argument->kind == ARGUMENT_OUTPUT;
}

/* Filled in by the first run-time check that fails. It must match Fault in kernels/. */
typedef struct {
    int64_t site; /* the id of the check's Value, or 0 if none has failed */
    int64_t index, extent;
} Fault;

typedef struct {
    const Kernel *kernel;
    Text text;
    int depth;
    const char *column; /* what to call the column */
    KernelArguments arguments;
    const char **names; /* by instruction id */
    int name_count;
} Printer;

Printer printer_new(const Kernel *kernel);

/* Indents by the braces that end and begin lines. */
void print_line(Printer *printer, const char *format, ...) PRINTF_LIKE(2, 3);

/* The statement for one instruction. */
void print_instruction(Printer *printer, const Instruction *instruction);

/* Declares the accumulator of each scan among `instructions`. */
void print_scan_starts(Printer *printer, const Instructions *instructions);

/* Carried values and an outer reduction's accumulators are arrays, and `place` is the index into
 * them. */
void print_accumulator_start(Printer *printer, const Instruction *accumulator, const char *place);
void print_accumulator_update(Printer *printer, const Instruction *accumulator, const char *place);
void print_restore(Printer *printer, const Instruction *carried, const char *place);

/* The parameter's name. The first use adds it to the arguments. */
const char *argument_name(Printer *printer, Argument wanted);

/* Sorts the arguments, and lists them for a signature. Sizes have `index_type`. */
const char *print_parameters(Printer *printer, const char *index_type, const char *separator);

/* ---- Expressions -------------------------------------------------------------------------- */

const char *type_text(DType dtype);
const char *literal_text(Arena *arena, DType dtype, uint64_t bits);
const char *instruction_text(Printer *printer,
                             const Instruction *instruction); /* its name, or a literal */
const char *extent_text(Printer *printer, const Size *size);
const char *index_text(Printer *printer, const Index *index);
const char *run_time_check_text(Printer *printer, const Instruction *check, const char *x);
const char *pointer_text(Printer *printer, const Instruction *access);
const char *address_text(Printer *printer, const Instruction *access, const char *column);

/* The op table's formula, on operands that are names or literals. */
const char *formula_text(Arena *arena, Op op, DType dtype, const char *const *operands);

#endif
