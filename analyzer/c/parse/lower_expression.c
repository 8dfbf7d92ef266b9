/* Lowers libclang's expressions to the few kinds of Tree in program.h: `a[i]` becomes `*(a + i)`,
 * `-x` becomes `x * -1`, and `a && b` becomes `a ? b != 0 : 0`. */
#include <string.h>

#include "analyzer/c/parse/lowering.h"

/* An expression on its way to being a tree. */
typedef struct {
    Lowering *lowering;
    CXCursor cursor;
    Span span;
    const Type *type;
    Cursors operands;
} Expression;

static const Tree *operand(const Expression *expression, int index) {
    if (index < 0 || index >= expression->operands.count)
        return unsupported(expression->lowering, expression->span, "this expression");
    return lower_expression(expression->lowering, expression->operands.items[index]);
}

/* libclang shows a parameter that was written as an array, and all that is computed from it, as
 * that array. Only a place can really be one. */
static const Type *value_type(const Expression *expression) {
    return decayed(expression->lowering, expression->type);
}

static Tree *integer(Lowering *lowering, Span span, const Type *type, int64_t value) {
    Tree *tree = new_tree(lowering, TREE_INTEGER, span, type, 0, NULL);
    tree->integer = value;
    return tree;
}

const Tree *convert_tree(Lowering *lowering, const Tree *value, const Type *type) {
    const Type *from = value->type;
    bool is_number = type->kind == TYPE_INTEGER || type->kind == TYPE_REAL;
    bool same = from->kind == type->kind &&
                (!is_number || (from->bits == type->bits && from->is_signed == type->is_signed));
    bool decays = from->kind == TYPE_ARRAY || from->kind == TYPE_FUNCTION;
    if (value->kind == TREE_UNSUPPORTED || (same && type->kind != TYPE_POINTER) ||
        ((same || decays) && from->element == type->element))
        return value;
    return TREE(lowering, TREE_CONVERT, value->span, type, value);
}

/* ---- Leaves ------------------------------------------------------------------------------- */

/* Only for what has no side effects, which libclang would drop. */
static const Tree *lower_constant(const Expression *expression) {
    Lowering *lowering = expression->lowering;
    const Libclang *clang = lowering->clang;
    CXEvalResult result = clang->Cursor_Evaluate(expression->cursor);
    CXEvalResultKind kind = result ? clang->EvalResult_getKind(result) : CXEval_UnExposed;
    Tree *tree;
    if (kind == CXEval_Int) {
        tree = integer(lowering, expression->span, expression->type,
                       clang->EvalResult_getAsLongLong(result));
    } else if (kind == CXEval_Float) {
        tree = new_tree(lowering, TREE_REAL, expression->span, expression->type, 0, NULL);
        tree->real = clang->EvalResult_getAsDouble(result);
    } else {
        tree = unsupported(lowering, expression->span,
                           expression->cursor.kind == CXCursor_UnaryExpr
                               ? "the size of a variable-length array"
                               : "this expression");
    }
    if (result)
        clang->EvalResult_dispose(result);
    return tree;
}

/* Clang spells a literal afresh, with only C's named escapes and three-digit octal ones. */
static char decode_escape(const char **at) {
    static const char names[] = "abfnrtv", meanings[] = "\a\b\f\n\r\t\v";
    int code = 0, digits = 0;
    for (; digits < 3 && **at >= '0' && **at <= '7'; digits++)
        code = code * 8 + *(*at)++ - '0';
    if (digits || !**at)
        return (char)code;
    const char *name = strchr(names, **at);
    const char *meaning = name ? &meanings[name - names] : *at;
    ++*at;
    return *meaning;
}

static const Tree *lower_string(const Expression *expression) {
    Lowering *lowering = expression->lowering;
    const Type *type = expression->type;
    const char *at =
        strchr(take_string(lowering, lowering->clang->getCursorSpelling(expression->cursor)), '"');
    if (!at || type->kind != TYPE_ARRAY || type->element->bits != 8)
        return unsupported(lowering, expression->span, "a wide string");
    char *text = image_allocate(lowering, (size_t)type->length + 1, 1);
    at++;
    for (int i = 0; i < type->length && *at && *at != '"'; i++) {
        text[i] = *at++;
        if (text[i] == '\\')
            text[i] = decode_escape(&at);
    }
    Tree *tree = new_tree(lowering, TREE_STRING, expression->span, type, 0, NULL);
    tree->text = text;
    return tree;
}

static const Tree *lower_name(const Expression *expression) {
    Lowering *lowering = expression->lowering;
    CXCursor declaration = lowering->clang->getCursorReferenced(expression->cursor);
    if (declaration.kind == CXCursor_EnumConstantDecl)
        return integer(
            lowering, expression->span, expression->type,
            expression->type->is_signed
                ? lowering->clang->getEnumConstantDeclValue(declaration)
                : (int64_t)lowering->clang->getEnumConstantDeclUnsignedValue(declaration));
    const char *attribute = unsupported_attribute(lowering, declaration);
    if (attribute)
        return unsupported(lowering, expression->span, attribute);
    Tree *tree = new_tree(lowering, TREE_FUNCTION, expression->span, expression->type, 0, NULL);
    if (declaration.kind == CXCursor_FunctionDecl) {
        tree->function = lower_function(lowering, declaration);
        return tree;
    }
    tree->kind = TREE_VARIABLE;
    tree->variable = lower_variable(lowering, declaration);
    if (!tree->variable)
        return unsupported(lowering, expression->span, "a variable that another file defines");
    tree->type = tree->variable->type;
    return tree;
}

/* ---- Operators ---------------------------------------------------------------------------- */

static Tree *binary(const Expression *expression, TreeKind kind, Operator operation,
                    const Tree *left, const Tree *right) {
    Tree *tree =
        TREE(expression->lowering, kind, expression->span, value_type(expression), left, right);
    tree->operation = operation;
    return tree;
}

static const Tree *small(const Expression *expression, int value) {
    return integer(expression->lowering, expression->span, integer_type(expression->lowering),
                   value);
}

static const Tree *compare_with_zero(const Expression *expression, Operator operation,
                                     const Tree *value) {
    const Type *type = decayed(expression->lowering, value->type);
    return binary(expression, TREE_BINARY, operation, value,
                  convert_tree(expression->lowering, small(expression, 0), type));
}

static const Tree *lower_unary(const Expression *expression) {
    Lowering *lowering = expression->lowering;
    Span span = expression->span;
    const Tree *value = operand(expression, 0);
    switch (lowering->clang->getCursorUnaryOperatorKind(expression->cursor)) {
    case CXUnaryOperator_PostInc:
        return binary(expression, TREE_POSTFIX, OPERATOR_ADD, value, small(expression, 1));
    case CXUnaryOperator_PostDec:
        return binary(expression, TREE_POSTFIX, OPERATOR_SUBTRACT, value, small(expression, 1));
    case CXUnaryOperator_PreInc:
        return binary(expression, TREE_ASSIGN, OPERATOR_ADD, value, small(expression, 1));
    case CXUnaryOperator_PreDec:
        return binary(expression, TREE_ASSIGN, OPERATOR_SUBTRACT, value, small(expression, 1));
    case CXUnaryOperator_Minus:
        return binary(expression, TREE_BINARY, OPERATOR_MULTIPLY, value,
                      convert_tree(lowering, small(expression, -1), expression->type));
    case CXUnaryOperator_Not:
        return binary(expression, TREE_BINARY, OPERATOR_XOR, value,
                      convert_tree(lowering, small(expression, -1), expression->type));
    case CXUnaryOperator_LNot: return compare_with_zero(expression, OPERATOR_EQUAL, value);
    case CXUnaryOperator_AddrOf:
        return value->type->kind == TYPE_FUNCTION
                   ? value
                   : TREE(lowering, TREE_ADDRESS, span, expression->type, value);
    case CXUnaryOperator_Deref:
        return expression->type->kind == TYPE_FUNCTION
                   ? value
                   : TREE(lowering, TREE_DEREFERENCE, span, expression->type, value);
    case CXUnaryOperator_Plus:
    case CXUnaryOperator_Extension: return value;
    default: return unsupported(lowering, span, "this operator");
    }
}

static const Operator operations[CXBinaryOperator_Comma + 1] = {
#define WITH_ASSIGNMENT(name, operation) \
    [CXBinaryOperator_##name] = (operation), [CXBinaryOperator_##name##Assign] = (operation)
    WITH_ASSIGNMENT(Mul, OPERATOR_MULTIPLY),    WITH_ASSIGNMENT(Div, OPERATOR_DIVIDE),
    WITH_ASSIGNMENT(Rem, OPERATOR_REMAINDER),   WITH_ASSIGNMENT(Add, OPERATOR_ADD),
    WITH_ASSIGNMENT(Sub, OPERATOR_SUBTRACT),    WITH_ASSIGNMENT(Shl, OPERATOR_SHIFT_LEFT),
    WITH_ASSIGNMENT(Shr, OPERATOR_SHIFT_RIGHT), WITH_ASSIGNMENT(And, OPERATOR_AND),
    WITH_ASSIGNMENT(Xor, OPERATOR_XOR),         WITH_ASSIGNMENT(Or, OPERATOR_OR),
#undef WITH_ASSIGNMENT
    [CXBinaryOperator_LT] = OPERATOR_LESS,      [CXBinaryOperator_GT] = OPERATOR_GREATER,
    [CXBinaryOperator_LE] = OPERATOR_AT_MOST,   [CXBinaryOperator_GE] = OPERATOR_AT_LEAST,
    [CXBinaryOperator_EQ] = OPERATOR_EQUAL,     [CXBinaryOperator_NE] = OPERATOR_UNEQUAL,
};

static const Tree *lower_binary(const Expression *expression) {
    Lowering *lowering = expression->lowering;
    enum CXBinaryOperatorKind kind =
        lowering->clang->getCursorBinaryOperatorKind(expression->cursor);
    const Tree *left = operand(expression, 0);
    const Tree *right = operand(expression, 1);
    if (kind == CXBinaryOperator_LAnd || kind == CXBinaryOperator_LOr) {
        bool both = kind == CXBinaryOperator_LAnd;
        const Tree *rest = compare_with_zero(expression, OPERATOR_UNEQUAL, right);
        const Tree *decided = small(expression, !both);
        return TREE(lowering, TREE_CONDITIONAL, expression->span, expression->type, left,
                    both ? rest : decided, both ? decided : rest);
    }
    if (kind == CXBinaryOperator_Comma)
        return binary(expression, TREE_COMMA, OPERATOR_NONE, left, right);
    if (kind >= CXBinaryOperator_Assign && kind < CXBinaryOperator_Comma)
        return binary(expression, TREE_ASSIGN, operations[kind], left, right);
    if (kind > CXBinaryOperator_Comma || !operations[kind])
        return unsupported(lowering, expression->span, "this operator");
    return binary(expression, TREE_BINARY, operations[kind], left, right);
}

static const Tree *lower_subscript(const Expression *expression) {
    Lowering *lowering = expression->lowering;
    const Tree *left = operand(expression, 0);
    const Tree *right = operand(expression, 1);
    const Type *pointer = decayed(lowering, left->type->element ? left->type : right->type);
    Tree *sum = TREE(lowering, TREE_BINARY, expression->span, pointer, left, right);
    sum->operation = OPERATOR_ADD;
    return TREE(lowering, TREE_DEREFERENCE, expression->span, expression->type, sum);
}

static const Tree *lower_member(const Expression *expression) {
    Lowering *lowering = expression->lowering;
    const Tree *base = operand(expression, 0);
    if (base->kind == TREE_UNSUPPORTED)
        return base;
    if (base->type->element)
        base = TREE(lowering, TREE_DEREFERENCE, base->span, base->type->element, base);
    if (base->type->kind == TYPE_UNSUPPORTED)
        return unsupported(lowering, expression->span, base->type->problem);

    const Field *wanted =
        recall(lowering, lowering->clang->getCursorReferenced(expression->cursor));
    for (const Field *field; (field = field_toward(base->type, wanted));) {
        Tree *member = TREE(lowering, TREE_MEMBER, expression->span, field->type, base);
        member->field = field;
        if (field == wanted)
            return member;
        base = member;
    }
    return unsupported(lowering, expression->span, "this member");
}

static const Tree *lower_operands(const Expression *expression, TreeKind kind) {
    Lowering *lowering = expression->lowering;
    int count = expression->operands.count;
    const Tree **children = NEW_ARRAY(lowering->scratch, const Tree *, count);
    for (int i = 0; i < count; i++)
        children[i] = operand(expression, i);
    return new_tree(lowering, kind, expression->span, value_type(expression), count, children);
}

static const Tree *lower_cast(const Expression *expression) {
    const Tree *value = operand(expression, expression->operands.count - 1);
    if (expression->type->is_union && value->type != expression->type)
        return unsupported(expression->lowering, expression->span, "a cast to a union");
    return TREE(expression->lowering, TREE_CONVERT, expression->span, expression->type, value);
}

static const Tree *lower_statement_expression(const Expression *expression) {
    Lowering *lowering = expression->lowering;
    Cursors children = children_of(lowering, expression->cursor);
    if (children.count != 1 || !lowering->function)
        return unsupported(lowering, expression->span, "this statement expression");
    const Tree *whole = lower_c_statement(lowering, children.items[0]);
    if (whole->kind == TREE_UNSUPPORTED)
        return whole;
    if (whole->jumps)
        return unsupported(lowering, expression->span, "a jump out of a statement expression");
    bool has_value = expression->type->kind != TYPE_VOID && whole->count;
    const Tree *value = has_value ? whole->children[whole->count - 1] : NULL;
    if (value && value->kind >= TREE_BLOCK)
        return unsupported(lowering, expression->span, "this statement expression");
    Tree *block = new_tree(lowering, TREE_BLOCK, whole->span, NULL, whole->count - has_value,
                           whole->children);
    block->integer = whole->integer;
    return TREE(lowering, TREE_STATEMENTS, expression->span, value_type(expression), block, value);
}

/* With one operand it is an implicit conversion. */
static const Tree *lower_unexposed(const Expression *expression) {
    enum { GNU_CONDITIONAL_OPERANDS = 4 };
    Lowering *lowering = expression->lowering;
    if (expression->operands.count == GNU_CONDITIONAL_OPERANDS)
        return unsupported(lowering, expression->span, "`?:` without its middle operand");
    /* libclang shows the whole of an #embed as one number. */
    const char *text =
        expression->operands.count ? "" : text_from(lowering, expression->cursor).bytes;
    if (*text == '#' || *text == '%')
        return unsupported(lowering, expression->span, "`#embed`");
    /* Such as __builtin_choose_expr. lower_constant would drop the side effects of its operands. */
    if (expression->operands.count > 1 &&
        children_of(lowering, expression->cursor).count == expression->operands.count)
        return unsupported(lowering, expression->span, "this compiler built-in");
    /* offsetof(T, a[1]) has one operand too, but also a type and a member. */
    bool may_be_offset = expression->type->bits == 64 && !expression->type->is_signed;
    if (expression->operands.count != 1 ||
        (may_be_offset && children_of(lowering, expression->cursor).count != 1))
        return lower_constant(expression);
    const Tree *value = operand(expression, 0);
    bool keeps_its_type = expression->type->kind == TYPE_ARRAY && value->type->kind != TYPE_INTEGER;
    return keeps_its_type ? value : convert_tree(lowering, value, value_type(expression));
}

static const Tree *lower_any(Lowering *lowering, CXCursor cursor) {
    Expression expression = {lowering, cursor};
    expression.type = lower_type(lowering, lowering->clang->getCursorType(cursor));
    expression.operands = operands_of(lowering, cursor);
    /* Half of all cursors are conversions, which stand where their operands do. */
    if (cursor.kind != CXCursor_UnexposedExpr || expression.operands.count != 1 ||
        expression.type->kind == TYPE_UNSUPPORTED)
        expression.span = span_of(lowering, cursor);
    if (expression.type->kind == TYPE_UNSUPPORTED)
        return unsupported(lowering, expression.span, expression.type->problem);

    int last = expression.operands.count - 1;
    switch (cursor.kind) {
    case CXCursor_IntegerLiteral:
    case CXCursor_FloatingLiteral:
    case CXCursor_CharacterLiteral:
    case CXCursor_CXXBoolLiteralExpr:
    case CXCursor_UnaryExpr: return lower_constant(&expression);
    case CXCursor_CXXNullPtrLiteralExpr:
        return convert_tree(lowering, small(&expression, 0), expression.type);
    case CXCursor_StringLiteral: return lower_string(&expression);
    case CXCursor_DeclRefExpr: return lower_name(&expression);
    case CXCursor_ParenExpr: return operand(&expression, 0);
    case CXCursor_UnexposedExpr: return lower_unexposed(&expression);
    case CXCursor_UnaryOperator: return lower_unary(&expression);
    case CXCursor_BinaryOperator:
    case CXCursor_CompoundAssignOperator: return lower_binary(&expression);
    case CXCursor_ArraySubscriptExpr: return lower_subscript(&expression);
    case CXCursor_MemberRefExpr: return lower_member(&expression);
    case CXCursor_ConditionalOperator: return lower_operands(&expression, TREE_CONDITIONAL);
    case CXCursor_CallExpr: return lower_operands(&expression, TREE_CALL);
    case CXCursor_CStyleCastExpr: return lower_cast(&expression);
    case CXCursor_CompoundLiteralExpr:
        return lower_initializer(lowering, expression.operands.items[last], expression.type);
    case CXCursor_StmtExpr: return lower_statement_expression(&expression);
    case CXCursor_GenericSelectionExpr: return unsupported(lowering, expression.span, "_Generic");
    default: return unsupported(lowering, expression.span, "this expression");
    }
}

const Tree *lower_expression(Lowering *lowering, CXCursor cursor) {
    return descend(lowering, cursor, lower_any);
}
