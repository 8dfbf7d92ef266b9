/* What the files that lower libclang's AST share. All of it runs in the child process. */
#ifndef ANALYZER_C_PARSE_LOWERING_H
#define ANALYZER_C_PARSE_LOWERING_H

#include "analyzer/analyzer.h"
#include "analyzer/c/parse/libclang.h"
#include "analyzer/c/parse/program.h"
#include "base/file.h"

/* The head of the memory into which the child writes the program. The parent has it mapped at the
 * same address, so pointers hold on both sides, provided that they point into it. */
typedef struct {
    size_t used, capacity;
    bool finished;
    Status status;
    Error error;
    long countdown; /* memory_fail_after's */
    TranslationUnit program;
} Image;

typedef struct {
    const CheckOptions *options;
    Bytes source;
    Libclang clang;
    Image *image;
} ParseJob;

#define PARSER_CRASHED \
    "the C parser crashed or ran out of memory: is a macro, an expression or an array vast?"

Status lower_file(void *context, Error *error); /* takes a ParseJob */

typedef ARRAY(CXCursor) Cursors;
typedef ARRAY(const Tree *) Trees;

typedef struct {
    Type *pointer;
    CXType target;
} PendingPointer;

typedef struct {
    CXCursor definition;
    FunctionDecl *function; /* or */
    Variable *variable;
} PendingBody;

typedef struct {
    const Libclang *clang;
    CXTranslationUnit unit;
    Image *image;
    Arena *scratch;
    Map sources, names, types, declarations;
    ARRAY(PendingPointer) pending_pointers;
    ARRAY(PendingBody) pending_bodies;
    FunctionDecl *function; /* being lowered */
    Flow break_means;
    const Tree *stray_label; /* a `case` that is not directly in the switch being lowered */
    int depth;
    const CompilerMessage **next_message; /* the end of the program's errors */
} Lowering;

/* ---- lower.c ---- */

void *image_allocate(Lowering *lowering, size_t count, size_t size);
#define IMAGE_NEW(lowering, Type) ((Type *)image_allocate(lowering, 1, sizeof(Type)))
const char *image_string(Lowering *lowering, const char *text);
const char *take_string(Lowering *lowering, CXString string); /* disposes of it */

/* What has been made of a declaration: a FunctionDecl, Variable, Field or Type. NULL at first. */
void *recall(Lowering *lowering, CXCursor declaration);
void remember(Lowering *lowering, CXCursor declaration, void *lowered);

/* These queue a body or a static initializer the first time that it is asked for. */
const FunctionDecl *lower_function(Lowering *lowering, CXCursor declaration);
const Variable *lower_variable(Lowering *lowering, CXCursor declaration); /* NULL if undefined */

Cursors children_of(Lowering *lowering, CXCursor cursor);
Cursors operands_of(Lowering *lowering, CXCursor cursor); /* the children that are expressions */
Span span_of(Lowering *lowering, CXCursor cursor);
Span span_between(Lowering *lowering, CXSourceLocation start, CXSourceLocation stop);

/* The text from where the cursor is spelled to the end of its file. In a macro's expansion, that is
 * the macro's definition. */
Bytes text_from(Lowering *lowering, CXCursor cursor);

/* Copies the children, of which any may be NULL. */
Tree *new_tree(Lowering *lowering, TreeKind kind, Span span, const Type *type, int count,
               const Tree *const *children);
#define TREE(lowering, kind, span, type, ...)                                       \
    new_tree(lowering, kind, span, type, COUNT_OF(((const Tree *[]){__VA_ARGS__})), \
             (const Tree *[]){__VA_ARGS__})
Tree *unsupported(Lowering *lowering, Span span, const char *what);

/* Calls `lower`, unless the nesting is too deep for the evaluator. */
const Tree *descend(Lowering *lowering, CXCursor cursor,
                    const Tree *(*lower)(Lowering *, CXCursor));

/* ---- messages.c ---- */

void add_warning_flags(Arena *arena, Strings *flags);
bool has_error(Lowering *lowering, const char *words); /* one whose message has the words */
bool fails_on_c23(Lowering *lowering, Bytes source);   /* whether C23 explains the errors of C17 */
bool clashes_with_header(Lowering *lowering); /* whether an error points into a built-in one */
void collect_errors(Lowering *lowering);
void add_message(Lowering *lowering, CompilerMessage message); /* its text is copied */

/* ---- attributes.c ---- */

/* "the `alias` attribute", if the declaration has one that the evaluator would get wrong; or NULL.
 */
const char *unsupported_attribute(Lowering *lowering, CXCursor declaration);

/* Adds an error if the declaration makes code run before `main`, though nothing refers to it. */
void refuse_start_up_code(Lowering *lowering, CXCursor declaration);

/* ---- lower_type.c ---- */

const Type *lower_type(Lowering *lowering, CXType type);
const Type *decayed(Lowering *lowering, const Type *type); /* an array or function as a pointer */
const Type *integer_type(Lowering *lowering);

/* The field of `record` that is `wanted`, or that holds it by way of anonymous structs; or NULL. */
const Field *field_toward(const Type *record, const Field *wanted);

/* ---- lower_expression.c, lower_initializer.c and lower_statement.c ---- */

const Tree *lower_expression(Lowering *lowering, CXCursor cursor);
const Tree *convert_tree(Lowering *lowering, const Tree *value, const Type *type);
const Tree *lower_initializer(Lowering *lowering, CXCursor cursor, const Type *type);
const Tree *lower_c_statement(Lowering *lowering, CXCursor cursor);

#endif
