/* A model file after lowering: the functions that its graphs can reach, as trees. Macros,
 * typedefs, enumerators, designators and implicit conversions have all been worked out.
 *
 * Memory is counted in cells, not bytes. A number or a pointer takes one cell, and an array or a
 * struct takes those of its members, in order. A union takes a cell for each of its bytes. */
#ifndef ANALYZER_C_PARSE_PROGRAM_H
#define ANALYZER_C_PARSE_PROGRAM_H

#include "analyzer/site.h"

enum { MAX_CELLS = 1 << 22, MAX_BYTES = 1 << 29 }; /* in one object */

typedef enum {
    TYPE_VOID,
    TYPE_BOOL,
    TYPE_INTEGER,
    TYPE_REAL,
    TYPE_POINTER,
    TYPE_ARRAY,
    TYPE_RECORD,
    TYPE_FUNCTION,
    TYPE_UNSUPPORTED,
} TypeKind;

typedef struct Type Type;

typedef struct {
    const char *name; /* NULL for an anonymous struct */
    const Type *type;
    int offset; /* in cells */
    int64_t byte_offset;
} Field;

struct Type {
    TypeKind kind;
    int cells;
    int bits; /* of a number */
    bool is_signed;
    bool is_handle; /* dt_tensor or dt_ints, whose one field messages leave out */
    bool is_union;
    int length;          /* an array's elements (0 if its type does not say), a record's fields */
    const Type *element; /* of an array or pointer */
    const Field *fields;
    int64_t bytes;       /* as sizeof has it, or less than 1 */
    const char *problem; /* what is unsupported about it: "a struct with a bit-field" */
};

static inline bool is_aggregate(const Type *type) {
    return type->kind == TYPE_ARRAY || type->kind == TYPE_RECORD;
}

typedef enum {
    OPERATOR_NONE,
    OPERATOR_ADD,
    OPERATOR_SUBTRACT,
    OPERATOR_MULTIPLY,
    OPERATOR_DIVIDE,
    OPERATOR_REMAINDER,
    OPERATOR_SHIFT_LEFT,
    OPERATOR_SHIFT_RIGHT,
    OPERATOR_AND,
    OPERATOR_OR,
    OPERATOR_XOR,
    OPERATOR_LESS, /* the comparisons come last */
    OPERATOR_GREATER,
    OPERATOR_AT_MOST,
    OPERATOR_AT_LEAST,
    OPERATOR_EQUAL,
    OPERATOR_UNEQUAL,
} Operator;

/* How a statement ends, in order of how far it jumps. */
typedef enum {
    FLOW_ONWARD,
    FLOW_LEAVE_SWITCH,
    FLOW_CONTINUE,
    FLOW_BREAK,
    FLOW_END_TRIP, /* the evaluator's own: to the end of the innermost run-time loop's body */
    FLOW_RETURN,
    FLOW_RESTART, /* the evaluator's own: a loop that was being unrolled is a run-time one */
} Flow;

/* The comments list the children, with ? on those that may be NULL, and then the fields. */
typedef enum {
    TREE_UNSUPPORTED, /* text: what it is. An error only if it is reached */

    /* Places, which have an address. */
    TREE_VARIABLE,    /* variable */
    TREE_MEMBER,      /* record; field */
    TREE_DEREFERENCE, /* pointer */
    TREE_STRING,      /* text, as long as the type says */
    TREE_INITIALIZER, /* entries: a new object, in which all else is zero */
    TREE_ENTRY,       /* value; integer (offset) */
    TREE_UNION_ENTRY, /* likewise, within a union: it takes a cell for each of its bytes */

    TREE_INTEGER,     /* integer */
    TREE_REAL,        /* real */
    TREE_FUNCTION,    /* function */
    TREE_ADDRESS,     /* place */
    TREE_CONVERT,     /* value */
    TREE_BINARY,      /* left, right; operation. Unary operators become these too */
    TREE_ASSIGN,      /* place, value; operation, if it is compound */
    TREE_POSTFIX,     /* likewise, but it gives the old value */
    TREE_CONDITIONAL, /* condition, value if true, value if false. && and || become these too */
    TREE_COMMA,       /* left, right */
    TREE_STATEMENTS,  /* block, value?: GNU's ({ ... }), out of which nothing jumps */
    TREE_CALL,        /* callee, arguments */

    /* A statement's `integer` is the index of the first variable that it or a later one declares.
     */
    TREE_BLOCK,   /* statements */
    TREE_DECLARE, /* value?, length? (of a variable-length array); variable */
    TREE_IF,      /* condition, statement, statement? */
    TREE_WHILE,   /* see LOOP_START; a `for` is one too */
    TREE_DO,      /* likewise */
    TREE_SWITCH,  /* value, block */
    TREE_CASE,    /* lowest?, highest?: a statement of a switch's block; `default` has neither */
    TREE_JUMP,    /* value?; jumps */
} TreeKind;

enum { LOOP_START, LOOP_CONDITION, LOOP_STEP, LOOP_BODY }; /* each may be NULL but the body */

typedef struct Tree Tree;

typedef struct {
    const char *name;
    Span span; /* empty, at the name */
    const Type *type;
    bool is_static;
    int index;               /* among its function's variables, or the program's static ones */
    const Tree *initializer; /* of a static one, or NULL */
} Variable;

typedef struct {
    const char *name;
    Span span;
    int index;
    const Tree *body; /* NULL if it is only declared, as the built-in functions are */
    bool is_library;  /* its body is in a standard header */
    const Type *result;
    int parameter_count, variable_count;
    const Variable *const *parameters;
} FunctionDecl;

struct Tree {
    TreeKind kind;
    Operator operation;
    Flow jumps; /* the farthest that anything in it may jump out of it */
    int count;
    const Tree *const *children;
    const Type *type;
    Span span;
    union {
        int64_t integer;
        double real;
        const char *text;
        const Variable *variable;
        const Field *field;
        const FunctionDecl *function;
    };
};

typedef struct GraphEntry {
    const FunctionDecl *function;
    dt_rules rules;
    const struct GraphEntry *next;
} GraphEntry;

/* What the C compiler has to say. */
typedef struct CompilerMessage {
    bool is_note; /* on the error before it */
    Span span;
    const char *message;
    bool is_valid_c; /* but a model cannot use it */
    const struct CompilerMessage *next;
} CompilerMessage;

typedef struct {
    const CompilerMessage *errors; /* if there are any, there are no graphs */
    const GraphEntry *graphs;      /* in the order of the source */
    const Source *sources;
    int function_count, static_count;
} TranslationUnit;

#endif
