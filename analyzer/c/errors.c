#include "analyzer/c/errors.h"

#include <fnmatch.h>

#include "analyzer/codes.h"

static const char use_an_op[] = "C's operators do not work on tensors: use dt_add, dt_mul, dt_lt "
                                "and so on";

/* For the slips of those who are used to Python. The first pattern that matches counts. */
static const struct {
    const char *pattern, *advice;
} slips[] = {
    {"passing 'dt_tensor' to parameter of incompatible type 'const dt_tensor \\*'*",
     "list the tensors with dt_list(a, b)"},
    {"passing '[dfilu]*' to parameter of incompatible type 'dt_tensor'",
     "make a number a tensor with dt_int(2) or dt_float(0.5)"},
    {"passing '[ilu]*' to parameter of incompatible type 'dt_ints'",
     "write a shape as dt_shape(2, 3), and axes as dt_axes(-1)"},
    {"invalid operands to binary expression (*'*dt_tensor'*", use_an_op},
    {"invalid argument type '*dt_tensor' to unary expression", use_an_op},
    {"statement requires expression of scalar type ('*dt_tensor' invalid)",
     "branch on a tensor with dt_when(x), or test for DT_NONE with dt_is_none(x)"},
    {"implicit conversion from '*' to 'int64_t'* changes value*",
     "if this is a literal, write it with dt_float"},
    {"'*' file not found", "name its folder with -I. Of the standard headers, a model has only "
                           "assert, ctype, float, inttypes, limits, math, stdalign, stdarg, "
                           "stdbool, stddef, stdint, stdio, stdlib, stdnoreturn, string and "
                           "strings"},

};

void c_errors_report(Arena *arena, const TranslationUnit *program, const char *path,
                     Diagnostics *diagnostics) {
    for (const CompilerMessage *error = program->errors; error; error = error->next) {
        Span span = error->span;
        if (!span.location.file)
            span.location.file = path;
        if (error->is_note && diagnostics->count) {
            PUSH(arena, &diagnostics->items[diagnostics->count - 1].notes,
                 (Note){NOTE_RELATED, span, error->message});
            continue;
        }
        Code code = error->is_valid_c ? CODE_UNSUPPORTED_C : CODE_C_ERROR;
        Diagnostic found = {SEVERITY_ERROR, code_traits(code)->name, error->message, span};
        for (int i = 0; i < COUNT_OF(slips) && !found.fixes.count; i++)
            if (!fnmatch(slips[i].pattern, error->message, 0))
                PUSH(arena, &found.fixes, (Fix){slips[i].advice});
        PUSH(arena, diagnostics, found);
    }
}
