/* Lowers libclang's statements to the Trees of program.h. */
#include <ctype.h>
#include <string.h>

#include "analyzer/c/parse/lowering.h"

static const Tree *block(Lowering *lowering, Span span, Trees statements) {
    return new_tree(lowering, TREE_BLOCK, span, NULL, statements.count, statements.items);
}

static const Tree *lower_local(Lowering *lowering, CXCursor declaration) {
    const Libclang *clang = lowering->clang;
    const Variable *variable = lower_variable(lowering, declaration);
    Span span = span_of(lowering, declaration);
    if (variable->type->kind == TYPE_UNSUPPORTED)
        return unsupported(lowering, span, variable->type->problem);
    const char *attribute = unsupported_attribute(lowering, declaration);
    if (attribute)
        return unsupported(lowering, span, attribute);
    CXCursor initializer = clang->Cursor_getVarDeclInitializer(declaration);
    const Tree *value = clang->Cursor_isNull(initializer)
                            ? NULL
                            : lower_initializer(lowering, initializer, variable->type);
    const Tree *length = NULL;
    if (clang->getCanonicalType(clang->getCursorType(declaration)).kind == CXType_VariableArray) {
        Cursors lengths = operands_of(lowering, declaration);
        if (!lengths.count || value)
            return unsupported(lowering, span, "this variable-length array");
        length = lower_expression(lowering, lengths.items[lengths.count - 1]);
    }
    Tree *tree = TREE(lowering, TREE_DECLARE, span, NULL, value, length);
    tree->variable = variable;
    return tree;
}

static const Tree *lower_declarations(Lowering *lowering, Span span, Cursors children) {
    Trees locals = {0};
    for (int i = 0; i < children.count; i++)
        if (children.items[i].kind == CXCursor_VarDecl &&
            !lowering->clang->Cursor_hasVarDeclGlobalStorage(children.items[i]))
            PUSH(lowering->scratch, &locals, lower_local(lowering, children.items[i]));
    return locals.count == 1 ? locals.items[0] : block(lowering, span, locals);
}

/* ---- Loops -------------------------------------------------------------------------------- */

/* Past the space, comment, string or single character at `at`. */
static const char *skip_token(const char *at, const char *end, bool *is_code) {
    *is_code = false;
    if (*at == '/' && at + 1 < end && (at[1] == '*' || at[1] == '/')) {
        const char *closer = at[1] == '*' ? "*/" : "\n";
        const char *close = memmem(at + 2, (size_t)(end - at - 2), closer, strlen(closer));
        return close ? close + strlen(closer) : end;
    }
    *is_code = !isspace((unsigned char)*at) && *at != '\\';
    if (isdigit((unsigned char)*at) && at + 1 < end && at[1] == '\'')
        return at + 2; /* the separator in 1'000 */
    if (*at != '"' && *at != '\'')
        return at + 1;
    const char *next = at + 1;
    while (next + 1 < end && *next != *at)
        next += *next == '\\' ? 2 : 1;
    return next < end ? next + 1 : end;
}

/* libclang leaves out the missing parts of a `for` without saying which they are. So this scans
 * its text, which may be in a macro's definition. */
static void find_parts(Lowering *lowering, CXCursor cursor, bool *present) {
    Bytes text = text_from(lowering, cursor);
    int part = LOOP_START, depth = 0;
    for (const char *at = text.bytes, *end = at + text.length; at < end && part < LOOP_BODY;) {
        char first = *at;
        bool is_code;
        at = skip_token(at, end, &is_code);
        if (depth == 1 && (first == ';' || first == ')'))
            part++;
        else if (depth && is_code)
            present[part] = true;
        depth += (first == '(' || first == '{') - (first == ')' || first == '}');
    }
}

static const Tree *lower_loop(Lowering *lowering, CXCursor cursor, Span span, Cursors children) {
    bool is_for = cursor.kind == CXCursor_ForStmt;
    bool is_whole = children.count == LOOP_BODY + 1;
    bool present[LOOP_BODY + 1] = {is_whole, is_whole || !is_for, is_whole, true};
    if (is_for && !is_whole && children.count > 1)
        find_parts(lowering, cursor, present);
    if (present[LOOP_START] + present[LOOP_CONDITION] + present[LOOP_STEP] + 1 != children.count)
        return unsupported(lowering, span, "a `for` whose parts come from several macros");

    bool is_do = cursor.kind == CXCursor_DoStmt;
    Flow outer_meaning = lowering->break_means;
    lowering->break_means = FLOW_BREAK;
    const Tree *parts[LOOP_BODY + 1] = {0};
    for (int part = 0, next = 0; part <= LOOP_BODY; part++)
        if (present[part])
            parts[part] = lower_c_statement(lowering, children.items[is_do ? 1 - next++ : next++]);
    lowering->break_means = outer_meaning;

    /* Findings about a `do` loop point to its condition. */
    span = is_do ? parts[LOOP_CONDITION]->span : span;
    Tree *loop =
        new_tree(lowering, is_do ? TREE_DO : TREE_WHILE, span, NULL, COUNT_OF(parts), parts);
    if (loop->jumps != FLOW_RETURN)
        loop->jumps = FLOW_ONWARD;
    return loop;
}

/* ---- Switches and jumps ------------------------------------------------------------------- */

/* A label holds the statement after it. Here they become neighbours. */
static void unfold_labels(Lowering *lowering, CXCursor cursor, Trees *statements) {
    while (cursor.kind == CXCursor_CaseStmt || cursor.kind == CXCursor_DefaultStmt) {
        Cursors children = children_of(lowering, cursor);
        int last = children.count - 1;
        const Tree *lowest = last ? lower_expression(lowering, children.items[0]) : NULL;
        const Tree *highest = last > 1 ? lower_expression(lowering, children.items[1]) : lowest;
        const Tree *label =
            TREE(lowering, TREE_CASE, lowest ? lowest->span : (Span){0}, NULL, lowest, highest);
        PUSH(lowering->scratch, statements, label);
        cursor = children.items[last];
    }
    const Tree *statement = lower_c_statement(lowering, cursor);
    PUSH(lowering->scratch, statements, statement);
}

static const Tree *lower_switch(Lowering *lowering, Span span, Cursors children) {
    const Tree *value = lower_expression(lowering, children.items[0]);
    Cursors body = children.items[1].kind == CXCursor_CompoundStmt
                       ? children_of(lowering, children.items[1])
                       : (Cursors){&children.items[1], 1};
    Flow outer_meaning = lowering->break_means;
    const Tree *outer_stray = lowering->stray_label;
    lowering->break_means = FLOW_LEAVE_SWITCH;
    lowering->stray_label = NULL;
    Trees statements = {0};
    for (int i = 0; i < body.count; i++)
        unfold_labels(lowering, body.items[i], &statements);
    const Tree *stray = lowering->stray_label;
    lowering->break_means = outer_meaning;
    lowering->stray_label = outer_stray;

    Tree *tree = TREE(lowering, TREE_SWITCH, span, NULL, value, block(lowering, span, statements));
    if (tree->jumps == FLOW_LEAVE_SWITCH)
        tree->jumps = FLOW_ONWARD;
    return stray ? stray : tree;
}

static const Tree *lower_jump(Lowering *lowering, Span span, Flow flow, Cursors children) {
    const Tree *value = children.count ? lower_expression(lowering, children.items[0]) : NULL;
    Tree *tree = TREE(lowering, TREE_JUMP, span, NULL, value);
    tree->jumps = flow;
    return tree;
}

static const Tree *lower_children(Lowering *lowering, TreeKind kind, Span span, Cursors children) {
    enum { PARTS_OF_IF = 3 };
    int count = kind == TREE_IF ? PARTS_OF_IF : children.count;
    const Tree **parts = NEW_ARRAY(lowering->scratch, const Tree *, count);
    for (int i = 0; i < children.count && i < count; i++)
        parts[i] = lower_c_statement(lowering, children.items[i]);
    return new_tree(lowering, kind, span, NULL, count, parts);
}

static const Tree *lower_any(Lowering *lowering, CXCursor cursor) {
    Span span = span_of(lowering, cursor);
    Cursors children = children_of(lowering, cursor);
    switch (cursor.kind) {
    case CXCursor_NullStmt:
    case CXCursor_LabelStmt:
    case CXCursor_UnexposedStmt: /* one with an attribute, such as `fallthrough` */
    case CXCursor_CompoundStmt: return lower_children(lowering, TREE_BLOCK, span, children);
    case CXCursor_IfStmt: return lower_children(lowering, TREE_IF, span, children);
    case CXCursor_DeclStmt: return lower_declarations(lowering, span, children);
    case CXCursor_ForStmt:
    case CXCursor_WhileStmt:
    case CXCursor_DoStmt: return lower_loop(lowering, cursor, span, children);
    case CXCursor_SwitchStmt: return lower_switch(lowering, span, children);
    case CXCursor_BreakStmt: return lower_jump(lowering, span, lowering->break_means, children);
    case CXCursor_ContinueStmt: return lower_jump(lowering, span, FLOW_CONTINUE, children);
    case CXCursor_ReturnStmt: return lower_jump(lowering, span, FLOW_RETURN, children);
    case CXCursor_CaseStmt:
    case CXCursor_DefaultStmt:
        return lowering->stray_label =
                   unsupported(lowering, span, "a `case` inside another statement");
    case CXCursor_GotoStmt:
    case CXCursor_IndirectGotoStmt: return unsupported(lowering, span, "`goto`");
    case CXCursor_GCCAsmStmt: return unsupported(lowering, span, "assembly");
    default: return unsupported(lowering, span, "this statement");
    }
}

const Tree *lower_c_statement(Lowering *lowering, CXCursor cursor) {
    if (lowering->clang->isExpression(cursor.kind))
        return lower_expression(lowering, cursor);
    int first_variable = lowering->function->variable_count;
    Tree *tree = (Tree *)descend(lowering, cursor, lower_any);
    if (tree->kind >= TREE_BLOCK && tree->kind != TREE_DECLARE)
        tree->integer = first_variable;
    return tree;
}
