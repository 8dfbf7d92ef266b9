/* libclang, loaded when it is first needed. */
#ifndef ANALYZER_C_PARSE_LIBCLANG_H
#define ANALYZER_C_PARSE_LIBCLANG_H

#include <clang-c/Index.h>
#include <stdbool.h>

#include "base/library.h"

// clang-format off
#define LIBCLANG_FUNCTIONS(X) \
    X(createIndex) X(parseTranslationUnit2) X(getTranslationUnitCursor) X(getClangVersion) \
    X(disposeTranslationUnit) X(disposeIndex) X(getCString) X(disposeString) \
    X(getNumDiagnostics) X(getDiagnostic) X(getDiagnosticSeverity) X(getDiagnosticSpelling) \
    X(getDiagnosticLocation) X(getChildDiagnostics) X(getNumDiagnosticsInSet) \
    X(getDiagnosticInSet) X(getDiagnosticOption) X(equalLocations) X(Cursor_hasAttrs) \
    X(getCursorPrintingPolicy) X(PrintingPolicy_setProperty) X(PrintingPolicy_dispose) \
    X(getCursorPrettyPrinted) X(Cursor_getOffsetOfField) \
    X(getCursorExtent) X(getCursorLocation) X(getRangeStart) X(getRangeEnd) X(getFileLocation) \
    X(getExpansionLocation) X(getPresumedLocation) X(getSpellingLocation) X(getFileName) \
    X(getFileContents) X(getInclusions) \
    X(visitChildren) X(getCursorSpelling) X(getCursorReferenced) \
    X(getCursorDefinition) X(getCanonicalCursor) X(isCursorDefinition) X(Cursor_isNull) \
    X(isExpression) X(getCursorBinaryOperatorKind) X(getCursorUnaryOperatorKind) \
    X(Cursor_getVarDeclInitializer) X(Cursor_hasVarDeclGlobalStorage) \
    X(Cursor_hasVarDeclExternalStorage) X(Cursor_getNumArguments) X(Cursor_getArgument) \
    X(Cursor_isBitField) X(Cursor_isAnonymousRecordDecl) X(getEnumConstantDeclValue) \
    X(getEnumConstantDeclUnsignedValue) \
    X(Cursor_Evaluate) X(EvalResult_getKind) X(EvalResult_getAsLongLong) \
    X(EvalResult_getAsDouble) X(EvalResult_dispose) \
    X(getCursorType) X(getCursorResultType) X(getCanonicalType) X(getTypeSpelling) \
    X(getTypeDeclaration) X(getEnumDeclIntegerType) X(getPointeeType) X(getArrayElementType) \
    X(getArraySize) X(Type_getSizeOf) X(Type_visitFields)
// clang-format on

typedef struct {
#define MEMBER(name) __typeof__(clang_##name) *(name);
    LIBCLANG_FUNCTIONS(MEMBER)
#undef MEMBER
} Libclang;

/* Takes $DTYPEC_LIBCLANG if it is set, and else looks in the usual places for 19 or newer. */
Status libclang_load(Libclang *clang, Error *error);

/* Or it would parse on a thread of its own, with a small stack and a heap that outlives it. This
 * sets an environment variable, so call it while there is one thread. */
void libclang_forbid_threads(void);

/* Loads it for good, and has it do in this process what it does only at its first parse. */
void libclang_warm_up(void);

#endif
