/* Decides which of clang's diagnostics are errors of the model. */
#include <ctype.h>
#include <string.h>

#include "analyzer/c/parse/headers.h"
#include "analyzer/c/parse/lowering.h"

/* Clang warns of much that is valid C, and none of that may stop a check. The first group breaks
 * a constraint of the standard. The second is valid, and `is_error` looks at each case. */
static const char *const warning_flags[] = {
    "-Wno-everything",
    "-Werror=excess-initializers",
    "-Werror=implicit-function-declaration",
    "-Werror=implicit-int",
    "-Werror=incompatible-function-pointer-types",
    "-Werror=int-conversion",

    "-Wenum-conversion",
    "-Wgnu-designator",
    "-Wliteral-conversion",
};

void add_warning_flags(Arena *arena, Strings *flags) {
    for (int i = 0; i < COUNT_OF(warning_flags); i++)
        PUSH(arena, flags, warning_flags[i]);
}

void add_message(Lowering *lowering, CompilerMessage message) {
    CompilerMessage *kept = IMAGE_NEW(lowering, CompilerMessage);
    *kept = message;
    kept->message = image_string(lowering, message.message);
    *lowering->next_message = kept;
    lowering->next_message = &kept->next;
}

static bool starts_with(const char *text, const char *prefix) {
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* ---- Literals that lose their fraction ---------------------------------------------------- */

typedef struct {
    Lowering *lowering;
    ARRAY(CXSourceLocation) places; /* of the real literals that model.h is given as integers */
    bool has_searched;
    bool is_argument; /* the cursor being visited is all of an argument, or of an item in one */
} LiteralSearch;

static bool holds_our_arguments(const LiteralSearch *search, CXCursor cursor) {
    Lowering *lowering = search->lowering;
    const Libclang *clang = lowering->clang;
    switch (cursor.kind) {
    case CXCursor_CallExpr:
        return starts_with(take_string(lowering, clang->getCursorSpelling(cursor)), "dt_");
    case CXCursor_CompoundLiteralExpr: {
        CXString name = clang->getTypeSpelling(clang->getCursorType(cursor));
        return starts_with(take_string(lowering, name), "dt_") || search->is_argument;
    }
    case CXCursor_InitListExpr:
    case CXCursor_ParenExpr:
    case CXCursor_UnaryOperator:
    case CXCursor_UnexposedExpr: return search->is_argument;
    default: return false;
    }
}

static enum CXChildVisitResult find_literals(CXCursor cursor, CXCursor parent, CXClientData data) {
    LiteralSearch *search = data;
    const Libclang *clang = search->lowering->clang;
    bool is_argument = search->is_argument;
    /* The warning for -0.5 is at its sign. */
    if (is_argument && cursor.kind == CXCursor_FloatingLiteral)
        PUSH(search->lowering->scratch, &search->places,
             clang->getCursorLocation(parent.kind == CXCursor_UnaryOperator ? parent : cursor));
    search->is_argument = holds_our_arguments(search, cursor);
    clang->visitChildren(cursor, find_literals, search);
    search->is_argument = is_argument;
    return CXChildVisit_Continue;
}

static bool is_our_argument(LiteralSearch *search, CXSourceLocation place) {
    const Libclang *clang = search->lowering->clang;
    if (!search->has_searched)
        clang->visitChildren(clang->getTranslationUnitCursor(search->lowering->unit), find_literals,
                             search);
    search->has_searched = true;
    for (int i = 0; i < search->places.count; i++)
        if (clang->equalLocations(search->places.items[i], place))
            return true;
    return false;
}

/* ---- Errors ------------------------------------------------------------------------------- */

static bool names_our_enum(const char *message) {
    return strstr(message, "'dt_dtype'") || strstr(message, "'dt_reduction'") ||
           strstr(message, "'dt_rules'");
}

/* libclang shows the designator [1 ... 2] as it does [1][2]. */
static bool is_range_designator(const char *message) {
    return strstr(message, "GNU array range");
}

static bool is_error(LiteralSearch *search, CXDiagnostic diagnostic) {
    Lowering *lowering = search->lowering;
    const Libclang *clang = lowering->clang;
    if (clang->getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Error)
        return true;
    const char *option = take_string(lowering, clang->getDiagnosticOption(diagnostic, NULL));
    const char *message = take_string(lowering, clang->getDiagnosticSpelling(diagnostic));
    if (strcmp(option, "-Wliteral-conversion") == 0)
        return is_our_argument(search, clang->getDiagnosticLocation(diagnostic));
    return starts_with(option, "-Wenum-") ? names_our_enum(message) : is_range_designator(message);
}

bool has_error(Lowering *lowering, const char *words) {
    const Libclang *clang = lowering->clang;
    for (unsigned i = 0; i < clang->getNumDiagnostics(lowering->unit); i++) {
        CXDiagnostic diagnostic = clang->getDiagnostic(lowering->unit, i);
        if (clang->getDiagnosticSeverity(diagnostic) >= CXDiagnostic_Error &&
            strstr(take_string(lowering, clang->getDiagnosticSpelling(diagnostic)), words))
            return true;
    }
    return false;
}

static bool is_in_header(Lowering *lowering, CXDiagnostic diagnostic) {
    const Libclang *clang = lowering->clang;
    CXFile file;
    clang->getSpellingLocation(clang->getDiagnosticLocation(diagnostic), &file, NULL, NULL, NULL);
    return file && header_is_built_in(take_string(lowering, clang->getFileName(file)));
}

bool clashes_with_header(Lowering *lowering) {
    const Libclang *clang = lowering->clang;
    for (unsigned i = 0; i < clang->getNumDiagnostics(lowering->unit); i++) {
        CXDiagnostic diagnostic = clang->getDiagnostic(lowering->unit, i);
        if (clang->getDiagnosticSeverity(diagnostic) < CXDiagnostic_Error)
            continue;
        if (is_in_header(lowering, diagnostic))
            return true;
        CXDiagnosticSet notes = clang->getChildDiagnostics(diagnostic);
        for (unsigned j = 0; j < clang->getNumDiagnosticsInSet(notes); j++)
            if (is_in_header(lowering, clang->getDiagnosticInSet(notes, j)))
                return true;
    }
    return false;
}

/* C17 takes the quote in 1'000 for the start of a character, and its errors may say anything. */
static bool has_digit_separator(Bytes source) {
    const unsigned char *text = (const unsigned char *)source.bytes;
    for (size_t i = 1; i + 1 < source.length; i++)
        if (text[i] == '\'' && isdigit(text[i - 1]) && isxdigit(text[i + 1]))
            return true;
    return false;
}

bool fails_on_c23(Lowering *lowering, Bytes source) {
    static const char *const symptoms[] = {
        "'alignas'",
        "'alignof'",
        "'constexpr'",
        "'nullptr",
        "'static_assert'",
        "'thread_local'",
        "'typeof_unqual'",
        "'u8'",
        "type specifier missing", /* `auto`, or static_assert outside a function */
    };
    for (int i = 0; i < COUNT_OF(symptoms); i++)
        if (has_error(lowering, symptoms[i]))
            return true;
    return has_error(lowering, "") && has_digit_separator(source);
}

static CompilerMessage read_diagnostic(Lowering *lowering, CXDiagnostic diagnostic) {
    const Libclang *clang = lowering->clang;
    CXSourceLocation where = clang->getDiagnosticLocation(diagnostic);
    CompilerMessage message = {clang->getDiagnosticSeverity(diagnostic) == CXDiagnostic_Note,
                               span_between(lowering, where, where),
                               take_string(lowering, clang->getDiagnosticSpelling(diagnostic))};
    message.is_valid_c = is_range_designator(message.message);
    if (message.is_valid_c)
        message.message = "a model cannot use a range in a designator: fill the array in a loop";
    return message;
}

void collect_errors(Lowering *lowering) {
    const Libclang *clang = lowering->clang;
    LiteralSearch search = {lowering};
    for (unsigned i = 0; i < clang->getNumDiagnostics(lowering->unit); i++) {
        CXDiagnostic diagnostic = clang->getDiagnostic(lowering->unit, i);
        if (!is_error(&search, diagnostic))
            continue;
        add_message(lowering, read_diagnostic(lowering, diagnostic));
        CXDiagnosticSet notes = clang->getChildDiagnostics(diagnostic);
        for (unsigned j = 0; j < clang->getNumDiagnosticsInSet(notes); j++) {
            CompilerMessage note = read_diagnostic(lowering, clang->getDiagnosticInSet(notes, j));
            if (note.span.path && !header_is_built_in(note.span.path))
                add_message(lowering, note);
        }
    }
}
